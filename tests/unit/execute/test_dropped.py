"""The hint about the caller's variables that a cell did not get."""

import os

import pytest

from compatlab.execute.dropped import dropped_variables

USUAL = {"LANG": "en_US.UTF-8", "LC_CTYPE": "UTF-8", "OMP_NUM_THREADS": "1", "EDITOR": "vi"}


@pytest.fixture(autouse=True)
def usual_shell(monkeypatch):
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in USUAL.items():
        monkeypatch.setenv(name, value)


def test_what_most_shells_set_is_named_only_on_a_failure():
    assert dropped_variables((), passed=True) == ()
    (hint,) = dropped_variables((), passed=False)
    assert hint.startswith("your LANG, LC_CTYPE, OMP_NUM_THREADS did not reach the cell")


@pytest.mark.parametrize("setting", ["TZ=Asia/Tokyo", "LC_ALL=C", "LANG=tr_TR.UTF-8"])
def test_what_may_have_hidden_the_bug_is_named_on_a_pass_unless_the_cell_sets_it(
    monkeypatch, setting
):
    name, value = setting.split("=")
    monkeypatch.setenv(name, value)
    (hint,) = dropped_variables((), passed=True)
    assert hint == f"your {name} did not reach the cell; pass it with -a env.{setting}"
    assert dropped_variables({name}, passed=True) == ()


def test_a_librarys_variable_is_named_only_where_the_cell_has_that_library(monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Haswell")
    assert "OPENBLAS" not in dropped_variables((), False, ["cc"])[0]
    assert "OPENBLAS" in dropped_variables((), False, ["python", "pkg.numpy"])[0]
