"""Which changes beside other packages are worth a cell."""

from compatlab.search.why.experiments import Setup
from compatlab.search.why.variations import VARIATIONS, Clues, variations

SETUP = Setup({"platform": "host", "python": "3.12.1", "cc": "gcc-12.2.0", "pkg.lib": "1.0"})


def varied(clues, **more):
    return {axis for each in variations(VARIATIONS, Setup(SETUP | more), clues) for axis in each}


def test_a_missing_attribute_needs_no_time_zone_compiler_or_other_cpu():
    clues = Clues("interface", "import datetime", "AttributeError: x")
    assert varied(clues, **{"pkg.numpy": "2.0.0"}) == {"python"}


def test_a_wrong_value_gets_what_its_script_and_packages_point_to():
    assert varied(Clues("behaviour", "assert f(7) == 3")) == {"python", "cc"}
    assert "env.TZ" in varied(Clues("behaviour", "assert f('2020-01-01')"))
    assert "env.OMP_NUM_THREADS" in varied(Clues("behaviour"), **{"pkg.numpy": "2.0.0"})


def test_a_container_is_never_left():
    assert "platform" in varied(Clues(has_other_cpu=True))
    assert "platform" not in varied(Clues(has_other_cpu=True, contained=True), platform="docker:x")
