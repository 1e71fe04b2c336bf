import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compatlab.judge.normalise import normalise
from compatlab.judge.patterns import pattern_of
from compatlab.judge.signature import build_signature, signature_of
from compatlab.model.outcome import Outcome


def traceback(last, source="go()"):
    frame = f'  File "/tmp/a/x.py", line 3, in <module>\n    {source}\n'
    return f"Traceback (most recent call last):\n{frame}{last}\n"


WRAPPER = traceback(
    "subprocess.CalledProcessError: Command '['cc']' returned non-zero exit status 1."
)
FAILURES = [
    ("max error 0.1, will fail\nthe sums differ\n", "the sums differ"),
    ("[gpu] ERROR no memory\nshutting down\n", "[gpu] ERROR no memory"),
    (traceback("ValueError: too big"), "ValueError: too big"),
    (traceback("AssertionError", "assert a == b"), "AssertionError: assert a == b"),
    (traceback("KeyError: 1") + "\nDuring handling\n\n" + traceback("OSError: b"), "OSError: b"),
    (
        traceback("OSError: /tmp/tmp3udqfn5u: undefined symbol: __truncdfhf2"),
        "OSError: <path>: undefined symbol: __truncdfhf2",
    ),
    (traceback("TypeError: <A at 0x7f3a2c001230>"), "TypeError: <A at <address>>"),
    ("<stdin>:2:9: error: first\n<stdin>:3:1: error: second\n" + WRAPPER, "error: first"),
    ("fatal error: error in backend: Cannot select\n" + WRAPPER, "error in backend: Cannot select"),
    ("x.c:(.text+0x5): undefined reference to `f'\nerror: ld\n", "undefined reference to `f'"),
    ("x.c:1:2: error: \u2018f\u2019 undeclared\n", "error: 'f' undeclared"),
    ("starting\ncannot open the gate\nbye\n", "cannot open the gate"),
    ("", "exit status 1"),
]


@pytest.mark.parametrize(("output", "signature"), FAILURES)
def test_the_cause_is_one_line_without_what_varies(output, signature):
    assert signature_of(Outcome(exit_code=1, output=output), None) == signature


def test_a_crash_is_named_by_its_signal_and_its_innermost_module():
    dump = (
        "Fatal Python error: Segmentation fault\n\n"
        "Current thread 0x00007f (most recent call first):\n"
        '  File "<frozen importlib._bootstrap>", line 4 in _call\n'
        '  File "/venv/pkg/fast/__init__.py", line 9 in <module>\n'
    )
    assert signature_of(Outcome(signal="SIGSEGV", output=dump), None) == "SIGSEGV in fast"


def test_a_build_is_named_by_the_compilers_error():
    output = (
        "error: Failed to build `p==1`\n  cause: The build backend returned an error\n"
        "    [stderr]\n    p.c:11:5: warning: unused\n    p.c:12:5: error: bad cast\n"
        "    error: command 'cc' failed with exit code 1\n\nhint: an error: elsewhere\n"
    )
    assert build_signature(output) == "error: bad cast"


@given(
    st.lists(st.sampled_from([*"a (1.5[*\\|$'", "/tmp/x/y", "0x7f3a2c001230", "123456", "b" * 90]))
)
def test_a_signatures_pattern_fits_the_signature(words):
    signature = normalise("".join(words))
    assert re.search(pattern_of(signature), signature)


def test_a_pattern_lets_paths_and_wrong_values_vary_but_not_words():
    pattern = pattern_of(normalise("OSError: /tmp/a/b gave [0.5, 3.1e-05] for f(2)"))
    assert re.search(pattern, "OSError: /Users/me/c gave [-7.25, 0.0] for f(2)")
    assert not re.search(pattern, "OSError: /tmp/a/b gave [0.5, 3.1e-05] for g(2)")
