"""A result owes nothing to another cell, to an earlier state, or to a gap in the machine."""

import os
import shutil
import subprocess
import sys

import pytest

from labs import COMMAND, make_wheel
from support import need

C_PROGRAM = "int main(void) { return 0; }"
WITH_REFRT = 'requires = "refrt"\naxes = "device"'


def test_a_warning_at_compile_time_is_seen_after_another_cell_compiled(lab, own_cache):
    lab.use_wheels(("dep", "1.0", r"PATTERN = '\d'"))
    strict = "import warnings\nwarnings.simplefilter('error')\nimport dep"
    lab.case("a_first", "import dep", subject='requires = "dep"')
    lab.case("b_strict", strict, subject='requires = "dep"')
    by_variable = 'requires = "dep"\nsteps = [{ set.env.PYTHONWARNINGS = "error" }]'
    lab.case("c_strict", "import dep", subject=by_variable)
    results = list(lab.run("-j", "1", code=1).values())
    assert [each.status for each in results] == ["pass", "fail", "fail"]
    assert all("invalid escape sequence" in each.signature for each in results[1:])


def test_resume_starts_afresh_once_a_local_package_was_edited(lab):
    lab.use_wheels()
    lab.case("c", "import dep\nassert dep.GOOD", subject='axes = "pkg.dep"')
    flags = ("-a", f"pkg.dep=./{make_wheel(lab.root, 'dep', '1.0', 'GOOD = True').name}")
    (first,) = lab.run(*flags).values()
    assert list(lab.run(*flags, "--resume").values()) == [first]
    make_wheel(lab.root, "dep", "1.0", "GOOD = False")
    (second,) = lab.run(*flags, "--resume", code=1).values()
    assert second.status == "fail" and second.run != first.run


@pytest.fixture
def half_a_compiler(lab, own_cache, tmp_path):
    """Puts gcc first on PATH as `cc`, where it has no g++ beside it, with further flags."""
    need(sys.platform == "linux" and shutil.which("gcc"), "gcc")

    def install(flags):
        (tmp_path / "cc").write_text(f'#!/bin/sh\nexec {shutil.which("gcc")} "$@" {flags}\n')
        (tmp_path / "cc").chmod(0o755)
        lab.env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"

    return install


def test_a_compiler_that_cannot_link_fails_no_cell(lab, half_a_compiler):
    half_a_compiler("-lnonesuch")
    lab.case("axis", C_PROGRAM, file="main.c", subject='axes = "cc"')
    lab.case("no_axis", C_PROGRAM, file="main.c")
    lab.case("refrt", "import refrt\n(refrt.Tensor([1.0]) + 1).tolist()", subject=WITH_REFRT)
    lab.case("needs_none", "")
    results = lab.run(code=3).values()
    assert {each.case: each.reason or each.status for each in results} == {
        **dict.fromkeys(["axis", "no_axis", "refrt"], "no-tool"),
        "needs_none": "pass",
    }


def test_a_compiler_without_cxx_runs_c_alone_and_is_measured(lab, half_a_compiler):
    half_a_compiler("")
    lab.case("c", C_PROGRAM, file="main.c")
    lab.case("cxx", C_PROGRAM, file="main.cpp")
    results = lab.run(code=3)
    assert results["c/s[]"].status == "pass" and results["c/s[]"].measured["cc"].startswith("gcc-")
    assert results["cxx/s[]"].reason == "no-tool"


def run_on_a_mount(lab, options, variable):
    """Runs the lab with `variable` on a real small disk, which no other process sees."""
    folder = lab.root.parent / "mount"
    folder.mkdir()
    line = f'mount -t tmpfs -o {options} tmpfs "$0" && exec "$@"'
    mounted = ["unshare", "--mount", "sh", "-c", line, folder]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"]).returncode:
        pytest.skip("no right to mount a file system")
    env = os.environ | {variable: str(folder)}
    command = [*mounted, *COMMAND, "run"]
    return subprocess.run(command, cwd=lab.root, env=env, capture_output=True, text=True)


def test_a_script_that_tidies_up_after_a_full_disk_is_not_blamed(lab):
    lab.case("c", "import tempfile\nwith tempfile.TemporaryFile() as f: f.write(bytes(9 << 20))")
    assert run_on_a_mount(lab, "size=8m", "TMPDIR").returncode == 3
    assert lab.results()["c/s[]"].signature.endswith("is full")


@pytest.mark.parametrize("variable", ["TMPDIR", "COMPATLAB_CACHE"])
def test_a_disk_that_runs_no_programs_decides_no_cell(lab, variable):
    lab.case("c", "cp /bin/true . && ./true", file="script.sh")
    done = run_on_a_mount(lab, "noexec", variable)
    assert done.returncode == 3 and "is mounted noexec" in done.stdout + done.stderr


def test_a_folder_on_the_path_that_cannot_be_looked_at_is_no_obstacle(lab):
    lab.env["PATH"] = f"/{'x' * 300}/bin:{os.environ['PATH']}"
    lab.case("c", "")
    assert lab.run()["c/s[]"].status == "pass"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
@pytest.mark.parametrize(("case", "file"), [("caf\udce9", "a.py"), ("cafe", "caf\udce9.txt")])
def test_a_name_that_is_not_utf8_is_refused(lab, case, file):
    lab.case(case, "")
    lab.write(f"cases/{case}/{file}", "")
    assert "this name is not UTF-8" in lab.cli("run", code=2).stderr


def test_an_empty_shard_flag_does_not_run_everything(lab):
    lab.case("c", "")
    assert "is not a shard" in lab.cli("run", "--shard", "", code=2).stderr
