"""Keeps test modules as pytest has rewritten and compiled them, for the next cell or run.

Each cell has a fresh copy of the project, so pytest's own cache never helps. The code is kept with
the packages' shared bytecode; see `compatlab.agent.startup`. This file has to work on Python 3.8.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import os
import sys
import warnings
from pathlib import Path
from types import CodeType, SimpleNamespace
from typing import Any

import pytest


class _Cache:
    """Stands in for pytest's `_read_pyc`. Where it returns None, pytest compiles the module."""

    def __init__(self, rewrite: Any, shared: Any) -> None:
        self._rewrite, self._shared, self._read_pyc = rewrite, shared, rewrite._read_pyc
        self._project = os.getcwd() + os.sep
        site = Path(pytest.__file__).parent.parent
        packages = sorted(it for it in os.listdir(site) if it.endswith((".dist-info", ".pth")))
        self._compiler = repr(packages).encode() + Path(rewrite.__file__).read_bytes()
        rewrite._read_pyc = self
        self._original = self._parts()

    def _parts(self) -> list[object]:
        """Return what a plugin would replace to change how modules are rewritten."""
        owners = (self._rewrite, self._rewrite.AssertionRewriter, ast.NodeVisitor)
        parts = [it for owner in owners for it in vars(owner).values() if callable(it)]
        return [*parts, ast.parse, builtins.compile]

    def __call__(self, source: Any, *arguments: Any, **keywords: Any) -> object:
        code = self._read_pyc(source, *arguments, **keywords)
        if code is None and str(source).startswith(self._project):
            with contextlib.suppress(Exception):  # pytest meets it again, and reports it
                code = self._code_of(source, sys._getframe(1).f_locals["self"].config)
        return code

    def _code_of(self, path: Any, config: Any) -> object:
        source = Path(path).read_bytes()
        if self._parts() != self._original or not self._shared.suits(source):
            return None
        key = self._compiler + repr(config.getini("enable_assertion_pass_hook")).encode() + source
        file = self._shared(SimpleNamespace(path=str(path)), key)
        if (code := file.load()) or sys.dont_write_bytecode:
            return code
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            _, code = self._rewrite._rewrite_test(path, config)
        if warned or not isinstance(code, CodeType):  # it warns only as it compiles
            return None
        file.keep(code)
        return code


def install() -> None:
    """Call it before pytest loads any plugin. A pytest that works otherwise is left alone."""
    with contextlib.suppress(AttributeError, KeyError, OSError):
        rewrite = sys.modules["_pytest.assertion.rewrite"]
        if rewrite._rewrite_test.__code__.co_varnames[:2] == ("fn", "config"):
            _Cache(rewrite, sys.modules["_compatlab"]._SharedBytecode)
