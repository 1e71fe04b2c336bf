import pytest

from refrt.cache import Cache
from refrt.errors import LoadError


class Toolchain:
    def __init__(self, folder):
        self.cache, self.builds, self.refused = Cache(str(folder)), 0, set()

    def build(self, source):
        self.builds += 1
        return f"{source} build {self.builds}".encode()

    def load(self, binary):
        if binary in self.refused:
            raise LoadError("refused")
        return binary

    def fetch(self, source="a", target="t"):
        return self.cache.fetch(source, target, self.build, self.load)


@pytest.fixture
def tools(tmp_path):
    return Toolchain(tmp_path)


def test_the_key_is_the_source_and_the_target(tools):
    got = [tools.fetch(), tools.fetch(), tools.fetch(source="b"), tools.fetch(target="u")]
    assert got == [b"a build 1", b"a build 1", b"b build 2", b"a build 3"]


@pytest.mark.parametrize("damage", [lambda d: b"", lambda d: d[:-1], lambda d: d[:-1] + b"7"])
def test_a_damaged_entry_is_rebuilt(tools, tmp_path, damage):
    tools.fetch()
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [tools.fetch(), tools.fetch()] == [b"a build 2"] * 2


def test_an_entry_under_another_key_is_not_believed(tools, tmp_path):
    tools.fetch("a")
    (first,) = tmp_path.iterdir()
    tools.fetch("b")
    (second,) = set(tmp_path.iterdir()) - {first}
    second.replace(first)
    assert tools.fetch("a") == b"a build 3"


def test_an_entry_that_no_longer_loads_is_rebuilt(tools):
    tools.refused.add(tools.fetch())
    assert [tools.fetch(), tools.fetch()] == [b"a build 2"] * 2


def test_a_binary_that_does_not_load_is_not_stored(tools, tmp_path):
    tools.refused.add(b"a build 1")
    with pytest.raises(LoadError):
        tools.fetch()
    assert not list(tmp_path.iterdir())


def test_a_cache_that_cannot_be_written_is_no_error(tmp_path):
    (tmp_path / "file").touch()
    assert Toolchain(tmp_path / "file").fetch() == b"a build 1"
