"""How a package axis's value finds its source, and how a new source is added."""

import pytest

from compatlab.errors import BadInput
from compatlab.model.versions import PEP440
from compatlab.packages import bundled, sources
from compatlab.packages.services import Services, Settings
from compatlab.provision.catalog import LiveCatalog


@pytest.mark.parametrize(
    ("typed", "spelled", "source"),
    [
        ("==1.0RC1", "1.0rc1", "index"),
        ("Oldest", "oldest", "index"),
        ("1.26.*", "1.26.*", "index"),
        ("../lib.whl", "../lib.whl", "path"),
        ("https://a.invalid/Lib.tar.gz", "https://a.invalid/Lib.tar.gz", "archive"),
        ("git@a.invalid:org/lib@main", "git@a.invalid:org/lib@main", "git"),
    ],
)
def test_a_value_has_one_source_and_one_spelling(typed, spelled, source):
    assert sources.clean_value("pkg.lib", typed) == spelled
    assert sources.source_of("pkg.lib", spelled) is sources.SOURCES[source]


@pytest.mark.parametrize("value", ["lowest", "1.*.2", "*", "~/lib", ""])
def test_another_value_is_refused_with_the_forms_that_work(value):
    with pytest.raises(BadInput, match=r"is not a version of lib; write .*oldest.*git URL"):
        sources.clean_value("pkg.lib", value)


def test_a_bundled_package_is_known_by_name_and_has_no_axis():
    assert bundled.follows_device_axis(["numpy", f"{bundled.RUNTIME}>=0"])
    assert not bundled.is_bundled(f"{bundled.RUNTIME}-extras")
    with pytest.raises(BadInput, match="list it in `requires`"):
        sources.clean_name("pkg", bundled.RUNTIME)


class Gems(sources.PackageSource):
    prefix, scheme = "gem", PEP440

    def accepts(self, name, value):
        return value.isdecimal()

    def between(self, services, name, first, last, day):
        return [str(number) for number in range(int(first), int(last) + 1)]

    def locate(self, services, name, value, tools):
        return sources.Location(f"{name}:{value}")


def test_a_new_source_is_one_line_in_the_table(monkeypatch, tmp_path):
    monkeypatch.setitem(sources.SOURCES, "gems", Gems())
    assert "gem" in sources.prefixes()
    catalog = LiveCatalog(Services(Settings(offline=True)), {}, tmp_path)
    assert catalog.expand("gem.rake", "1", "3", None) == ["1", "2", "3"]
