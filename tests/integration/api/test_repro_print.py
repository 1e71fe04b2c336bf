"""`repro CELL --print`: its commands are run by a plain shell, and must do what the cell did."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

from support import need


@pytest.fixture
def shell(lab, tmp_path):
    """Runs commands in an empty folder, with uv on PATH and the lab's wheels as its index."""
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "uv.toml").write_text(f"no-index = true\nfind-links = ['{lab.root / 'wheels'}']")
    (lab.root / "wheels").mkdir(exist_ok=True)
    variables = {
        "PATH": f"{os.environ['PATH']}:{Path(find_uv_bin()).parent}",
        "HOME": os.environ["HOME"],
        "TMPDIR": str(tmp_path),
        "UV_CONFIG_FILE": str(tmp_path / "uv.toml"),
    }

    def run(commands):
        folder = tmp_path / "elsewhere"
        done = subprocess.run(
            ["sh"], input=commands, cwd=folder, env=variables, capture_output=True, text=True
        )
        assert not list(folder.iterdir())
        return done

    return run


def test_the_commands_repeat_a_stored_cell_with_its_exact_versions_and_files(lab, shell):
    lab.use_wheels(("top", "1.0", "", ["dep"]), ("dep", "1.0"))
    lab.write("data/raw.bin", b"\xff\x00END\r\n")
    script = """\
        import os, sys, dep
        note = '''
        END
        $(touch x) `touch y`'''
        raw = open("data/raw.bin", "rb").read()
        print(dep.VERSION, os.environ["WORD"], sys.argv[1:], raw, note)
        sys.exit(5)
    """
    flags = ["--with", "top", "-a", "env.WORD=it's $HOME", "--", "a b"]
    lab.cli("try", lab.write("repro.py", script), *flags, code=1)
    (result,) = lab.results().values()
    lab.use_wheels(("dep", "2.0"))

    commands = lab.cli("repro", result.cell, "--print").stdout
    done = shell(commands)
    assert (done.returncode, done.stdout) == (5, lab.output(result)), done.stderr
    assert done.stdout.startswith("1.0 it's $HOME ['a b']") and "Not reproduced" not in commands


def test_a_cell_that_never_ran_is_printed_without_running_it(lab, shell, tmp_path):
    mark = tmp_path / "ran"
    script = f"open({str(mark)!r}, 'w'); import os; os.mkdir(os.path.expanduser('~/once'))"
    lab.case("c", script, subject="runs = 2")
    commands = lab.cli("repro", "c/s[]", "--print").stdout
    assert not mark.exists()
    assert "FileExistsError" in shell(commands).stderr and mark.exists()


def test_the_commands_use_the_cells_compiler_and_say_what_they_leave_out(lab, shell):
    found = [f"{name}-{n}" for name in ("clang", "gcc") for n in range(11, 25)]
    compiler = next(filter(shutil.which, found), None)
    need(compiler, "a compiler with its version in its name")
    source = "#include <stdio.h>\nint main(void) { puts(__VERSION__); }\n"
    lab.cli("try", lab.write("repro.c", source), "-a", f"cc={compiler}")
    (result,) = lab.results().values()
    commands = lab.cli("repro", result.cell, "--print").stdout
    assert shell(commands).stdout == lab.output(result)
    assert f"# Not reproduced: the exact compiler, {result.measured['cc']}." in commands
