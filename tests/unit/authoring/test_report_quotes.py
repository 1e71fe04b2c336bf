"""What a report quotes of a run, and what its prose only suggests."""

import pytest

from compatlab.authoring import bug_report
from compatlab.authoring.bug_report.quote import Quote, in_output

CODE = "```python\nimport yaml\nprint(yaml.safe_load('a'))\n```"
TRACEBACK = 'Traceback (most recent call last):\n  File "x.py", line 2, in <module>\n    f()\n'
WARNED = "x.py:2: FutureWarning: `old` will go\n  print(old())\n"


def read(*parts):
    return bug_report.read("issue.md", "\n\n".join([CODE, *parts]).encode())


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "12.40  ",
        "#8 12.40 ",
        "> ",
        "2025-01-02T03:04:05.678Z ",
        "web-1  | ",
        "[10:11:12] ERROR ",
    ],
)
def test_an_exception_is_read_behind_a_logs_prefix(prefix):
    lines = f"{TRACEBACK}lib.Odd: first\nsecond\n\nafterwards".split("\n")
    assert (
        in_output("\n".join(prefix + line for line in lines)).exception == "lib.Odd: first\nsecond"
    )


@pytest.mark.parametrize(
    ("output", "exception"),
    [
        (
            "a.py:3: in <module>\n    f()\nE   lib.Odd: one\nE     two\n=== 1 error",
            "lib.Odd: one\n  two",
        ),
        ('KeyError: 1\n\nFile "own.py", line 12:\ndef f():', "KeyError: 1"),
        (f"{TRACEBACK}^[[1;35mKeyError^[[0m: ^[[35m1^[[0m", "KeyError: 1"),
        (f"{WARNED}{TRACEBACK}UserWarning: raised", "UserWarning: raised"),
        ("ERROR: LoadError: MethodError: no method", "MethodError: no method"),
    ],
)
def test_the_exception_of_pasted_output(output, exception):
    found = in_output(output)
    assert (found.exception, found.printed, found.warning) == (exception, "", "")


@pytest.mark.parametrize(
    ("prose", "exception"),
    [
        ("I get `KeyError: 'a'` every time.", "KeyError: 'a'"),
        ('It says "TypeError: no" and stops.', "TypeError: no"),
        (
            "I get AttributeError: `np.float_` was removed",
            "AttributeError: `np.float_` was removed",
        ),
        ("> ValueError: one\n> two\n\nWhy?", "ValueError: one\ntwo"),
        ("It should raise `ValueError: bad`.", ""),
    ],
)
def test_the_exception_of_a_sentence(prose, exception):
    assert read(prose).quote.exception == exception


@pytest.mark.parametrize(
    ("parts", "warning"),
    [
        ([f"```\n{WARNED}```"], "FutureWarning: `old` will go"),
        (["It warns:", f"```\n{WARNED}1\n```"], "FutureWarning: `old` will go"),
        (["The value is wrong:", f"```\n{WARNED}1\n```"], ""),
        (["It warns, and fails:", f"```\n{WARNED}{TRACEBACK}KeyError: 1\n```"], ""),
        (["A UserWarning:", f"```\n{WARNED}x.py:3: UserWarning: new\n```"], "UserWarning: new"),
        (["> a.py:48: UserWarning: quoted"], "UserWarning: quoted"),
        (["I see `UserWarning: inline` now."], "UserWarning: inline"),
    ],
)
def test_only_the_warning_that_the_report_is_about_is_quoted(parts, warning):
    found = read(*parts).quote
    assert found.warning == warning
    assert "Warning" not in found.printed


def test_prose_gives_hints_and_no_failure():
    found = read("This is not a segfault, nor a KeyError or a segmentation fault. It hangs.")
    assert (found.quote, found.hints) == (Quote(), ("KeyError", "SIGSEGV", "timeout"))
    assert read("> Segmentation fault (core dumped)").quote.crash == "SIGSEGV"


@pytest.mark.parametrize(
    ("prose", "values", "expected"),
    [
        ("It returns `7`.", ("7",), ()),
        ("It returns 7, but should be 30.0.", ("7",), ("30.0",)),
        ("Earlier releases gave -9/64 here.", (), ("-9/64",)),
        ("It prints `a b` instead of `a  b`.", ("a b",), ("a  b",)),
        ("It gives `7`, not `8`.", ("7",), ("8",)),
        ("It should give `8`, not `7`.", ("7",), ("8",)),
        ("### Expected\n`8`\n### Actual result\n`7`", ("7",), ("8",)),
        ("It does not return `8`. I get 3 errors, and it raises `KeyError`.", (), ()),
    ],
)
def test_values_in_sentences(prose, values, expected):
    found = read(prose).quote
    assert (found.values, found.expected) == (values, expected)


def test_values_in_comments():
    text = "```python\nimport yaml\nprint(yaml.f())  # prints 7, expected 8\nprint(1)  # 1\n```"
    found = bug_report.read("issue.md", text.encode()).quote
    assert (found.values, found.expected) == (("7",), ("8",))


@pytest.mark.parametrize(
    "output",
    [
        "Collecting a\n    first\n    it is invalid\n    [end of output]",
        "× Failed to build `a==1`\n    [stderr]\n    first\n    it is invalid\n\n    hint: ask",
        "thread 'main' panicked at src/main.rs:3:5:\nit is invalid\nnote: run again",
        "   Compiling a\nerror[E0425]: it is invalid\n --> src/main.rs:3:11",
    ],
)
def test_a_failure_without_an_exception_is_quoted_by_the_line_that_tells_it(output):
    assert in_output(output) == Quote(printed="it is invalid", traceback=output)


def test_output_that_starts_with_a_projects_name_is_no_command():
    found = read("Output:", "```\nrequests is broken\n```")
    assert (found.quote.printed, found.skipped) == ("requests is broken", ())
