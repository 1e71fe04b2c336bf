"""Reproducers that are not a block of Python: a traceback, an install, a command, Rust, Julia."""

import json
import subprocess
import sys

import pytest

from compatlab.authoring import bug_report
from compatlab.errors import BadInput

SITE = "/v/lib/python3.11/site-packages"
HEADER = "Traceback (most recent call last):"


def read(*parts, name="issue.md"):
    return bug_report.read(name, "\n".join(parts).encode())


def block(*lines, language=""):
    return "\n".join([f"```{language}", *lines, "```"])


def frame(path, function, source):
    return f'  File "{path}", line 3, in {function}\n    {source}'


@pytest.mark.parametrize(
    ("frames", "last_line", "requires"),
    [
        (
            [frame("app.py", "<module>", "from flask import Flask")],
            "from flask import Flask",
            "flask",
        ),
        (
            [
                frame("app.py", "<module>", "from .views import index"),
                frame(f"{SITE}/flask/__init__.py", "<module>", "from .app import Flask"),
            ],
            "import flask",
            "flask",
        ),
        ([f"{SITE}/zarr/util.py:34: in <module>", "    import x"], "import zarr.util", "zarr"),
        (
            [frame(r"C:\v\Lib\site-packages\zarr\util.py", "<module>", "import x")],
            "import zarr.util",
            "zarr",
        ),
        (
            [
                frame("app.py", "<module>", "main()"),
                frame("app.py", "main", "return yaml.load('a')"),
                frame(f"{SITE}/yaml/__init__.py", "load", "raise it"),
            ],
            "_echo(yaml.load('a'))",
            "pyyaml",
        ),
        (
            ["Cell In[2], line 1", "----> 1 import seaborn as sns"],
            "import seaborn as sns",
            "seaborn",
        ),
    ],
)
def test_a_traceback_shows_the_reproducer(frames, last_line, requires):
    found = read(block(HEADER, *frames, "ImportError: no"))
    assert (found.script.decode().splitlines()[-1], found.requires) == (last_line, (requires,))
    assert found.shows_a_run and found.is_from_markdown


def test_a_call_with_the_reporters_own_data_is_no_reproducer():
    frames = [frame("a.py", "f", "yaml.load(text)"), frame(f"{SITE}/yaml/a.py", "load", "raise it")]
    with pytest.raises(BadInput, match="found no code"):
        read(block(HEADER, *frames, "KeyError: 1"))


def test_the_text_may_give_the_version_of_a_package_that_only_a_traceback_names():
    inner = frame(f"{SITE}/odd/a.py", "<module>", "from rare import b")
    found = read("Since rare 2.0.1:", block(HEADER, inner, "ImportError: no"))
    assert (found.requires, found.bad.requirements) == (("odd",), ("rare==2.0.1",))


@pytest.mark.parametrize(
    ("log", "requires", "python"),
    [
        (f'1.2   File "/tmp/pip-install-a/odd-one_{"0" * 32}/s.py", line 4', "odd-one", None),
        ("$ python3.12 -m pip install odd==1.0\nerror: failed", "odd==1.0", "3.12"),
        ("× Failed to build `odd==1.2`", "odd==1.2", None),
        (
            "Collecting a\nCollecting odd\n  Using cached odd-0.3.tar.gz\n"
            "  error: subprocess-exited-with-error",
            "odd==0.3",
            None,
        ),
    ],
)
def test_an_install_is_a_reproducer(log, requires, python):
    found = read(block(log, "AttributeError: sources"))
    assert (found.requires, found.bad.python, found.shows_a_run) == ((requires,), python, False)


@pytest.mark.parametrize(
    ("parts", "script", "requires", "files"),
    [
        (
            [
                block("pip install odd-cli==1.0 && odd list --all", language="sh"),
                block("KeyError: 1"),
            ],
            "odd list --all\n",
            "odd-cli==1.0",
            [],
        ),
        (
            [block("$ sudo rm -r x", "$ echo 'a; b' | .venv/bin/sqlparse -", "KeyError: 1")],
            "echo 'a; b' | sqlparse -\n",
            "sqlparse",
            [],
        ),
        (
            ["`site.yml`:", block("a: 1"), block("$ odd new .", "$ odd build", "KeyError: 1")],
            "odd new .\nodd build\n",
            "odd",
            ["site.yml"],
        ),
        (
            [block("x = 1", language="python"), block("$ python3.11 -m odd a.py", "KeyError: 1")],
            "python -m odd a.py\n",
            "odd",
            ["a.py"],
        ),
        (["`sphinx-build -h` ends in", block("KeyError: 1")], "sphinx-build -h\n", "sphinx", []),
    ],
)
def test_any_command_line_is_a_reproducer(parts, script, requires, files):
    found = read(*parts)
    assert (found.script.decode(), found.requires, [*found.files]) == (script, (requires,), files)
    assert found.quote.exception == "KeyError: 1"


def test_a_command_beside_a_script_does_not_replace_it():
    found = read(block("import yaml", "yaml.f()"), block("$ nvidia-smi", "none"))
    assert (found.name, [each.text for each in found.skipped]) == ("repro.py", ["nvidia-smi"])


@pytest.mark.parametrize(
    ("call", "last_line"),
    [("floor(sqrt(17))", "4"), ("flor(sqrt(17))", "NameError: name 'flor' is not defined")],
)
def test_a_missing_name_is_taken_from_an_imported_module_when_the_script_runs(call, last_line):
    script = read(block("from math import sqrt", f"print({call})")).script.decode()
    ran = subprocess.run([sys.executable, "-Sc", script], capture_output=True, text=True)
    assert (ran.stdout + ran.stderr).splitlines()[-1].startswith(last_line)


def test_a_name_whose_absence_is_the_bug_stays_missing():
    code = block("import math", "print(floor(1))")
    assert b"_import" not in read(code, block("NameError: name 'floor' is not defined")).script


RUST = 'fn main() { println!("{}", half::f16::from_f32(f32::MAX).to_f32()); }'


@pytest.mark.parametrize(
    ("more", "crate"),
    [
        ("", 'half = "*"'),
        ("With half 2.4.1", 'half = "=2.4.1"'),
        (block("[dependencies]", 'half = "2"', language="toml"), 'half = "2"'),
    ],
)
def test_a_rust_block_becomes_a_lone_file_with_its_crates(more, crate):
    found = read(more, block(RUST, language="rust"), "It prints", block("inf"))
    assert found.script.decode() == f"---\n[dependencies]\n{crate}\n---\n{RUST}\n"
    assert (found.name, found.requires, found.quote.printed) == ("repro.rs", (), "inf")


def test_a_julia_transcript_becomes_a_script_with_axes_for_its_packages():
    session = block("julia> using Atomix, Test", "", "julia> f(1)", "ERROR: BoundsError: at 1")
    found = read("With Atomix v1.1.0:", session)
    assert (found.name, found.script) == ("repro.jl", b"using Atomix, Test\nf(1)\n")
    assert (found.axes, found.quote.exception) == ({"jl.Atomix": "1.1.0"}, "BoundsError: at 1")


@pytest.mark.parametrize(
    "parts",
    [
        [block("-x\n+print(1)")],
        [block("@@ -1 +1 @@", "import a", language="python")],
        [block("-a = 1", "+a = 2", language="diff")],
        [block("let a = 1", language="js"), block("a = f(1)")],
    ],
)
def test_a_diff_or_another_language_is_never_run_as_python(parts):
    with pytest.raises(BadInput, match="found no code"):
        read(*parts)


COMMENT = "author:\tsomeone\nassociation:\tnone\n--\n" + block("import other", "KeyError: 1")


@pytest.mark.parametrize("text", [COMMENT, json.dumps({"comments": [{"body": "a"}]})])
def test_comments_without_their_issue_are_refused(text):
    with pytest.raises(BadInput, match="`gh issue view N` without --comments"):
        read(text, name="-")


def test_a_commenters_code_is_not_the_reproducer():
    found = read("title:\tOdd\nstate:\tOPEN\n--", block("import yaml"), COMMENT, name="-")
    assert (found.script, found.remarks) == (b"import yaml\n", ("left out the issue's comments",))
