import json
import textwrap

import pytest
from msgspec.structs import replace

from cells import result
from compatlab.analyse.diagnose import diagnose
from compatlab.config.lab import Lab
from compatlab.model.case import Case, Known
from compatlab.model.status import Verdict

BUNDLED = list(Lab.of_package().cases().values())
TRACEBACK = """\
Traceback (most recent call last):
  File "/data/home/app/venv/lib/python3.11/site-packages/tinygrad/runtime/ops.py", line 10, in go
    subprocess.check_output(command, input=source)
  File "/data/usr/lib/python3.11/subprocess.py", line 571, in run
    raise CalledProcessError(retcode, process.args,
subprocess.CalledProcessError: Command '{}' returned non-zero exit status 1.
"""
FLAGS = ["-O2", "-Wall", "-x", "c", "-fPIC", "-", "-o", "/data/usr/tmp/tmp1x2y3z4w"]
COMMANDS = [
    ["clang", "-shared", "-march=native", *FLAGS],
    ["clang", "-include", "tgmath.h", "-shared", "-march=native", *FLAGS],
]


def cut(text, width):
    flat = text.replace("\n", " ")
    return [flat[start : start + width] for start in range(0, len(flat), width)]


SHAPES = {
    "plain": lambda text: text,
    "flattened": lambda text: " ".join(text.split()),
    "wrapped at words": lambda text: textwrap.fill(text, 30),
    "wrapped within words": lambda text: "\r\n".join(cut(text, 17)),
    "quoted": lambda text: "\n".join(f"> > {line}" for line in cut(text, 23)),
    "boxed": lambda text: "\n".join(f"│ {line} │" for line in cut(text, 23)),
    "coloured": lambda text: text.replace("Error: ", "Error\x1b[0m: \x1b[1;35m"),
    "coloured, less the escape": lambda text: text.replace("Error: ", "Error[0m: [35m"),
    "in JSON": lambda text: json.dumps({"log": text.replace("Error: ", "Error\x1b[0m:\n")}),
    "in a repr": lambda text: repr(f'"{text}"'),
    "with curly quotes": lambda text: text.replace("'", "\u2019"),
}


def names(text, cases=BUNDLED, results=()):
    return [match.case for match in diagnose(text, cases, results)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("command", COMMANDS, ids=["newer", "older"])
def test_a_bare_called_process_error_is_named_in_any_shape(command, shape):
    assert names(SHAPES[shape](TRACEBACK.format(command))) == ["termux_clang"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        TRACEBACK.format(["git", "status"]),
        TRACEBACK.format(["clang", "-c", "main.c"]),
        "Traceback (most recent call last):\n    assert x\nAssertionError",
        "ImportError: libGL.so.1: cannot open shared object file: No such file or directory",
        "Segmentation fault (core dumped) SIGSEGV",
        "pyopencl.CompileError: error in backend, sm_80",
        "OSError: [Errno 9] Bad file descriptor while closing the server",
    ],
)
def test_an_everyday_error_matches_nothing(text):
    assert names(text) == []


@pytest.mark.parametrize(
    ("matches", "text", "found"),
    [
        (r"rebuilt shape \(5, 1, 3\)", "AssertionError: rebuilt\nshape (5, 1, 3)", True),
        ("AssertionError", "AssertionError", False),
        ("KeyError|the frobnicator is jammed", "KeyError: 'x'", False),
        (
            "ModuleNotFoundError: No module named 'np'",
            "ModuleNotFoundError: No module named 'np'",
            False,
        ),
        (".*", "anything", False),
    ],
)
def test_a_case_without_symptoms_is_named_by_a_telling_known_failure(matches, text, found):
    known = (
        Known(matches="another thing altogether", reason="no"),
        Known(matches=matches, reason="why"),
    )
    case = Case(name="bug", title="t", subjects={}, known=known)
    assert [match.cause for match in diagnose(text, [case])] == ["why"] * found


def test_only_the_stored_signature_of_a_known_failure_names_its_case():
    case = Case(name="bug", title="t", subjects={})
    stored = result({}, "OSError: <path>: undefined symbol: frobnicate")
    text = "OSError: /Users/me/lib.so: undefined symbol: frobnicate"
    assert names(text, [case], [replace(stored, verdict=Verdict.EXPECTED)]) == ["bug"]
    assert names(text, [case], [stored]) == []


def test_the_command_knows_the_users_cases_and_the_bundled_ones(lab):
    lab.case("mine", "", top='symptoms = ["gears ground"]\ncause = "Sand."\nworkaround = "Oil."')
    (own,) = json.loads(lab.cli("diagnose", "--json", stdin="gears\nground").stdout)["matches"]
    assert (own["case"], own["cause"], own["workaround"]) == ("mine", "Sand.", "Oil.")

    pasted = lab.write("error.txt", TRACEBACK.format(COMMANDS[0]).encode("utf-16"))
    printed = lab.cli("diagnose", pasted).stdout
    assert printed.startswith("termux_clang: ") and "Workaround: " in printed

    assert json.loads(lab.cli("diagnose", "--json", stdin="?", code=1).stdout) == {"matches": []}
    assert "absent.txt: No such file" in lab.cli("diagnose", "absent.txt", code=2).stderr
