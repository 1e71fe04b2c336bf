"""Selections that are malformed, or that select nothing."""

import pytest

from compatlab.config import values
from compatlab.config.lab import Lab
from compatlab.errors import BadInput
from compatlab.packages.services import Services, Settings
from compatlab.plan.select import word_filter
from compatlab.runner.planning import plan_cases


def plan(lab, name=None, *flags):
    profile = lab.profile(name)
    services = Services(Settings(offline=True))
    return plan_cases(services, profile, lab.cases(profile), values.axis_flags(flags), lab.root)


@pytest.mark.parametrize("words", ["zzz or", "or a", "a and", "not", "a or and b", "a not or b"])
def test_a_malformed_expression_is_refused(words):
    with pytest.raises(BadInput, match="needs a word"):
        word_filter(words)


def test_words_combine_in_any_letter_case():
    has_words = word_filter("A and not b or not not c")
    assert [has_words(text) for text in ("a", "AB", "bc", "x")] == [True, False, True, False]


@pytest.mark.parametrize(
    ("exclude", "flags", "warned"),
    [
        ('python = "3.21"', [], True),
        ('env.OTHER = "1"', [], True),
        ('subject = "x*"', [], True),
        ('cc = "gcc"\ndevice = "interp"', [], True),
        ("", [], True),
        ('python = "3.11"', [], False),
        ('python = "3.11"', ["python=3.12"], False),
        ('cc = "apple-clang"', [], False),
    ],
)
def test_an_exclude_that_can_match_nothing_is_warned_of(lab, caplog, exclude, flags, warned):
    lab.case("c", "", subject='axes = ["python", "cc", "device"]')
    axes = '[axes]\npython = ["3.11", "3.12"]\ndevice = ["cpu", "interp"]'
    lab.profile(f"{axes}\n[[exclude]]\n{exclude}")
    plan(Lab(lab.root), None, *flags)
    assert ("matches no cell" in caplog.text) == warned


@pytest.mark.parametrize("name", Lab.of_package().profile_paths())
def test_no_bundled_profile_is_warned_of(caplog, name):
    assert plan(Lab.of_package(), name).cells and "matches no cell" not in caplog.text


def test_a_part_may_be_empty_but_a_whole_selection_may_not(lab):
    lab.case("one", "", subject='axes = ["python"]')
    lab.case("two", "")
    assert "other parts" in lab.cli("run", "--part", "rest", "-k", "one").stderr
    assert not lab.store.exists()
    lab.cli("run", "--part", "rest", "-k", "zzz", code=3)
