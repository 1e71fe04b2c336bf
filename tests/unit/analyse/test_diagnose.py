import json
import textwrap

import pytest
from msgspec.structs import replace

from cells import result
from compatlab.analyse.diagnose import clues, diagnose
from compatlab.config.lab import Lab
from compatlab.model.case import Case, Known
from compatlab.model.status import FAILING, Verdict
from compatlab.store import Store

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


def matches_of(text, signature, verdict=Verdict.EXPECTED, **fields):
    case = Case(name="bug", title="t", subjects={}, cause="Sand.", workaround="Oil.", **fields)
    return diagnose(text, [case], [replace(result({}, signature), verdict=verdict, known="Grit.")])


def test_a_stored_signature_is_a_strong_match_only_where_it_identifies_a_known_failure():
    signature = "OSError: <path>: undefined symbol: frobnicate"
    words = "OSError: /Users/me/lib.so: undefined symbol: frobnicate"

    def said(**given):
        (match,) = matches_of(f"loading\n{words}\nbye", signature, **given)
        assert match.matched == [words] and (match.strength == "weak") == bool(match.doubt)
        return match.strength, match.cause, match.workaround

    assert said() == ("strong", "Sand.", "Oil.")
    assert said(symptoms=("gears ground",)) == ("weak", "Grit.", None)
    assert said(verdict=Verdict.UNEXPECTED) == ("weak", "Not known.", None)


@pytest.mark.parametrize(
    ("signature", "text", "strengths"),
    [
        ("KeyError: 'x'", "boom\nKeyError: 'x'", ["weak"]),
        ("SIGSEGV", "SIGSEGV", ["weak"]),
        ("SIGSEGV", "another program got SIGSEGV", []),
        (
            "OSError: no worker; caused by KeyError: 'gpu'",
            "KeyError: 'gpu'\nOSError: no worker",
            ["weak"],
        ),
        (
            "OSError: no worker; caused by KeyError: 'gpu'",
            "KeyError: 'cpu'\nOSError: no worker",
            [],
        ),
        (
            "SIGABRT: uncaught std::bad_header; too short",
            "'std::bad_header' what(): too short",
            ["strong"],
        ),
        (
            "ValueError: unknown options {'a', 'b'}",
            "ValueError: unknown options {'b', 'a'}",
            ["strong"],
        ),
        (
            "AssertionError: $ref is <n> times slower",
            "AssertionError: $ref is 12 times slower",
            ["strong"],
        ),
    ],
)
def test_a_stored_signature_finds_the_error_that_it_was_made_from(signature, text, strengths):
    assert [match.strength for match in matches_of(text, signature)] == strengths


def test_every_recorded_failure_is_matched_by_its_signature_and_by_its_log():
    store = Store(Lab.of_package().root / "reports/recorded")
    results = [each for run in store.runs() for each in run.results if each.status in FAILING]
    assert results
    for each in results:
        assert each.case in names(each.signature, results=results)
        assert each.case in names(store.log(each.runs[-1].log), results=results)


def test_a_failed_command_is_a_weak_match_and_none_beside_another_error():
    failed = TRACEBACK.format(COMMANDS[0])
    assert [match.strength for match in diagnose(failed, BUNDLED)] == ["weak"]
    assert names(f"<stdin>:1:10: fatal error: 'math.h' file not found\n{failed}") == []
    assert (
        names(f"clang: error: the clang compiler does not support '-march=native'\n{failed}") == []
    )
    (match,) = diagnose(f"<stdin>:2:9: error: cannot type-cast from __bf16\n{failed}", BUNDLED)
    assert (match.case, match.strength) == ("termux_clang", "strong")
    assert match.matched == ["cannot type-cast from __bf16"]


@pytest.mark.parametrize("symptom", [r"(\w+ )+failed to load", r"\w+ \w+ \w+\s+\w+ failed to load"])
def test_a_pattern_that_needs_its_spaces_keeps_them(symptom):
    (clue,) = clues([case := Case(name="bug", title="t", subjects={}, symptoms=(symptom,))])
    assert [each.spaced for each in clue.searches] == [True]
    assert names(f"{'word ' * 500}! failed to load", [case]) == []
    assert names("all of the plugins\nfailed to  load", [case]) == ["bug"]


def test_the_command_knows_the_users_cases_and_the_bundled_ones(lab):
    lab.case("mine", "", top='symptoms = ["gears ground"]\ncause = "Sand."\nworkaround = "Oil."')
    (own,) = json.loads(lab.cli("diagnose", "--json", stdin="gears\nground").stdout)["matches"]
    assert (own["case"], own["cause"], own["workaround"]) == ("mine", "Sand.", "Oil.")

    pasted = lab.write("error.txt", TRACEBACK.format(COMMANDS[0]).encode("utf-16"))
    printed = lab.cli("diagnose", pasted).stdout
    assert printed.startswith("termux_clang: ") and "Workaround: " in printed
    assert "Weak match: " in printed and 'Matched: "CalledProcessError: Command' in printed

    assert json.loads(lab.cli("diagnose", "--json", stdin="?", code=1).stdout) == {"matches": []}
    assert "absent.txt: No such file" in lab.cli("diagnose", "absent.txt", code=2).stderr
