"""The quick cases of the library, on real releases, interpreters and compilers."""

import json

import pytest

from labs import ROOT
from refrt_parts import environment

QUICK = "codespell or c-implicit or shell-fast or patiencediff"


@pytest.mark.slow
def test_the_quick_cases_fail_where_they_are_known_to(lab):
    for compiler in ("clang-14", "clang-16", "clang-19"):
        environment(cc=compiler)
    results = lab.run("library", "--lab", ROOT, "--store", lab.store, "-k", QUICK).values()
    assert len({each.case for each in results if each.status == "fail"}) == 4
    assert len({each.case for each in results if each.status == "pass"}) == 4


@pytest.mark.slow
def test_bisect_finds_the_release_that_fixed_codespell(lab):
    script = ROOT / "cases/codespell-module-exit-zero/check.py"
    done = lab.cli("bisect", script, "--over", "pkg.codespell=2.2.4..2.4.1", "--json")
    (change,) = json.loads(done.stdout)["changes"]
    assert (change["from"], change["to"], change["after"]) == ("2.2.6", "2.3.0", "pass")


@pytest.mark.slow
def test_bisect_finds_the_patch_release_of_python(lab):
    for python in ("3.11.17", "3.12.0"):
        environment(python=python)
    script = lab.write("repro.py", "import sys; assert sys.version_info < (3, 12)")
    done = lab.cli("bisect", script, "--over", "python=3.11.17..3.12.0", "--json")
    (change,) = json.loads(done.stdout)["changes"]
    assert change["from"].startswith("3.11.") and change["to"] == "3.12.0"
