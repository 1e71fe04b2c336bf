import pytest
from hypothesis import given
from hypothesis import strategies as st

from compatlab.axes.selector import allows, clean_pattern, fits, fits_value, measured_facts
from compatlab.errors import BadInput


@pytest.mark.parametrize(
    ("key", "pattern", "value", "answer"),
    [
        ("cc", "clang<15", "clang-14.0.6", True),
        ("cc", "clang<15", "clang-15.0.0", False),
        ("cc", "clang<15", "gcc-12.2.0", False),
        ("cc", "clang<=18", "clang-18.1.8", True),
        ("cc", "clang>18", "clang-18.1.8", False),
        ("cc", "clang >= 17, < 19", "clang-18.1.8", True),
        ("cc", "Clang14", "clang-14.0.6", True),
        ("cc", "clang-1", "clang-14.0.6", False),
        ("cc", "clang", "clang-14.0.6", True),
        ("cc", "clang-*", "clang-14", True),
        ("cc", "clang-14..16", "clang-16.0.6", True),
        ("cc", "clang<18.1.5", "clang-18", None),
        ("cc", "clang", "system", None),
        ("python", "3.1", "3.10.4", False),
        ("python", "3.14", "3.14.0t", False),
        ("python", ">=3.12", "3.14.0t", True),
        ("python", "<3.12", "3.12.0rc1", False),
        ("python", "pypy", "pypy3.9.18", True),
        ("python", "3.9", "pypy3.9.18", False),
        ("pkg.x", "<0.12", "0.9.2", True),
        ("pkg.x", "<=0.11", "0.11.3", True),
        ("pkg.x", "~=1.4.2", "1.4.9", True),
        ("pkg.x", "~=1.4.2", "1.5.0", False),
        ("pkg.x", "!=2.0.0", "2.0.0", False),
        ("pkg.x", "2.0.0", "2.0.0rc1", False),
        ("pkg.x", "==2.*", "2.4.6", True),
        ("pkg.x", ">=2.0.0", "2.0", True),
        ("pkg.x", "2.1.0", "2.1.0+cpu", True),
        ("libc", "glibc<2.34", "glibc-2.31", True),
        ("libc", "musl", "glibc-2.36", False),
        ("libc", "glibc", "glibc-2.36", True),
        ("arch", "ARM64", "aarch64", True),
        ("env.X", "a*", "ab", True),
        ("env.X", "a", "A", False),
        ("env.X", "a=b", "a=b", True),
        ("opt.metal", ">=3.1", "3.0", False),
        ("platform", "docker:*", "docker:debian:12", True),
    ],
)
def test_a_pattern_against_a_value(key, pattern, value, answer):
    assert fits_value(key, clean_pattern(key, pattern), value) is answer


def test_when_sees_what_was_measured_beside_the_label():
    facts = measured_facts({"cc": "system"}, {"cc": "clang-14.0.6", "arch": "x86_64"})
    assert fits({"cc": ("clang<15",), "arch": ("aarch64", "x86_64")}, facts) is True
    assert fits({"cc": ("system",), "platform": ("host",)}, facts) is True
    assert fits({"cc": ("gcc",)}, facts) is False


def test_apples_version_numbers_are_not_llvms():
    facts = measured_facts({"cc": "system"}, {"cc": "apple-clang-14.0.3"})
    assert fits({"cc": ("clang",)}, facts) is True
    assert fits({"cc": ("clang<15",)}, facts) is False


def test_an_axis_that_the_cell_lacks_fits_nothing_and_narrows_nothing():
    assert fits({"cc": ("*",)}, {"device": ["cuda"]}) is False
    assert allows({"cc": ("clang",)}, {"device": ["cuda"]}) is True


@pytest.mark.parametrize(
    ("key", "pattern"), [("cc", "clnag<15"), ("cc", "clang<"), ("evidence", "emulted")]
)
def test_a_pattern_that_could_never_fit_is_refused(key, pattern):
    with pytest.raises(BadInput):
        clean_pattern(key, pattern)


keys = st.sampled_from(["cc", "python", "pkg.x", "libc", "env.X", "device", "platform", "arch"])
soup = st.text() | st.lists(
    st.sampled_from([*"<>=!~,.*[]-0123 t", "..", "clang", "pypy", "rc1", "latest", "<="])
).map("".join)


@given(keys, soup, soup)
def test_any_pattern_is_refused_or_answers(key, pattern, value):
    try:
        cleaned = clean_pattern(key, pattern)
    except BadInput:
        return
    assert fits_value(key, cleaned, value) in (True, False, None)
    assert clean_pattern(key, cleaned) == cleaned


versions = st.lists(st.integers(0, 20), min_size=1, max_size=3).map(lambda v: ".".join(map(str, v)))


@given(versions, versions)
def test_every_release_is_below_at_or_above_a_bound(bound, release):
    answers = [fits_value("pkg.x", sign + bound, release) for sign in ("<", "==", ">")]
    assert sorted(answers) == [False, False, True]


def test_the_linked_sdk_is_compared_as_a_version_and_only_where_there_is_one():
    def fit(pattern, **measured):
        when = {"python.sdk": (clean_pattern("python.sdk", pattern),)}
        return fits(when, measured_facts({}, {f"python.{k}": v for k, v in measured.items()}))

    assert all(fit(each, sdk="11.0") for each in ("<14", "11", "11.*"))
    assert fit("<14", sdk="26.2") is False
    assert fit("<14") is False
    with pytest.raises(BadInput, match="SDK version"):
        fit("old")


def test_the_systems_python_is_compared_as_any_python():
    pattern = clean_pattern("system.python", "<3.11")
    assert [fits_value("system.python", pattern, v) for v in ("3.9.6", "3.11.2")] == [True, False]
    assert fits_value("system.python", clean_pattern("system.python", "py3.9"), "3.9.6") is True
