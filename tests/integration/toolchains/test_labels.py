"""A label is true or the cell is unavailable, with real interpreters and compilers."""

import os
import platform
import shutil

import pytest

from support import need

ON_X86_LINUX = (platform.system(), platform.machine()) == ("Linux", "x86_64")
SAY_PYTHON = """
    import os, subprocess, sys, sysconfig
    print(sys.implementation.name, "%d.%d.%d" % sys.version_info[:3],
          bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
          os.path.isdir(os.path.join(sys.base_prefix, "conda-meta")))
    child = subprocess.check_output(["python3", "-c", "import sys; print(sys.version)"], text=True)
    assert child.strip() == sys.version
    import refrt
"""
SAY_COMPILER = """
    for name in cc gcc clang "$CC"; do
        $name version.c -o version && ./version || exit 1
    done
"""
VERSION_C = """
    #include <stdio.h>
    int main(void) {
    #ifdef __clang__
        printf("clang-%d.%d.%d\\n", __clang_major__, __clang_minor__, __clang_patchlevel__);
    #else
        printf("gcc-%d.%d.%d\\n", __GNUC__, __GNUC_MINOR__, __GNUC_PATCHLEVEL__);
    #endif
    }
"""


def only_result(lab, flag):
    (result,) = lab.run("-a", flag, code=None).values()
    if result.reason == "no-tool" and not ON_X86_LINUX:
        pytest.skip(result.signature)
    need(result.reason != "network", "conda-forge")
    assert result.status == "pass", (result, result.runs and lab.output(result))
    return result


@pytest.mark.slow
@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("3.9", "cpython 3.9."),
        ("3.12.12", "cpython 3.12.12 False"),
        ("3.14t", "cpython 3.14."),
        ("pypy3.9", "pypy 3.9."),
        ("conda-3.12", "cpython 3.12."),
    ],
)
def test_the_interpreter_is_the_one_named(lab, value, said):
    lab.case("c", SAY_PYTHON, subject='axes = ["python"]\nrequires = ["refrt"]')
    result = only_result(lab, f"python={value}")
    assert lab.output(result).startswith(said)
    _, version, free_threaded, conda = lab.output(result).split()
    assert version in result.measured["python"]
    assert (free_threaded == "True") == value.endswith("t")
    assert (conda == "True") == ("python.origin" in result.measured) >= value.startswith("conda")


@pytest.mark.slow
@pytest.mark.parametrize("value", ["clang-14", "clang-18.1.8", "gcc-13"])
def test_every_name_of_a_compiler_leads_to_the_one_named(lab, value):
    lab.case("c", SAY_COMPILER, subject='axes = ["cc"]', file="script.sh")
    lab.write("cases/c/version.c", VERSION_C)
    result = only_result(lab, f"cc={value}")
    assert lab.output(result).split() == [result.measured["cc"]] * 4
    assert result.measured["cc"].startswith(value)


def test_a_program_is_not_believed_for_its_name(lab, own_cache, tmp_path):
    need(shutil.which("gcc"), "gcc")
    (tmp_path / "clang-77").symlink_to(shutil.which("gcc"))
    (tmp_path / "python3.77").symlink_to(shutil.which("python3"))
    lab.use_wheels()
    lab.env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    lab.case("cc", "", subject='axes = ["cc"]')
    lab.case("python", "", subject='axes = ["python"]')
    results = lab.run("-a", "cc=clang-77", "-a", "python=3.77", code=3)
    assert [each.status for each in results.values()] == ["unavailable"] * 2


def test_refrt_is_never_taken_from_an_index(lab):
    lab.use_wheels(("refrt", "99.0", "impostor = True"))
    lab.case(
        "c", "import refrt; assert not hasattr(refrt, 'impostor')", subject='requires = "refrt"'
    )
    assert "pkg.refrt" not in lab.run()["c/s[]"].measured


def test_cells_share_an_environment_by_what_is_in_it(lab, own_cache):
    lab.use_wheels(("dep", "1.0"), ("dep", "2.0"))
    lab.case("c", "import dep", subject='axes = ["pkg.dep", "env.N"]')
    results = lab.run("-a", "pkg.dep=1.0,2.0,latest", "-a", "env.N=1,2")
    assert results["c/s[env.N=1,pkg.dep=latest]"].measured["pkg.dep"] == "2.0"
    assert len(list(own_cache.glob("entries/env-*/"))) == 2
