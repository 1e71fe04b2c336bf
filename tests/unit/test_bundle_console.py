"""A bundle captures the script's output, which on Windows changes its encoding."""

from types import SimpleNamespace

import pytest

from compatlab.agent import bundle


@pytest.mark.parametrize(
    ("system", "is_console", "own", "expected"),
    [
        ("win32", True, None, "utf-8"),
        ("win32", True, "ascii", "ascii"),
        ("win32", False, None, None),
        ("linux", True, None, None),
    ],
)
def test_a_windows_console_keeps_its_encoding(monkeypatch, system, is_console, own, expected):
    stdout = SimpleNamespace(isatty=lambda: is_console, encoding="utf-8")
    variables = {"PYTHONIOENCODING": own} if own else {}
    monkeypatch.setattr(bundle, "sys", SimpleNamespace(platform=system, stdout=stdout))
    monkeypatch.setattr(bundle, "os", SimpleNamespace(environ=variables))
    bundle.keep_console_encoding()
    assert variables.get("PYTHONIOENCODING") == expected
