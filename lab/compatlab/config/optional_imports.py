"""Finds the extras without which some of a project's tests would be skipped."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from compatlab.config.well_known import STANDARD_MODULES, providers
from compatlab.files import text_or_empty

_TEST_SOURCE = re.compile(r"(.*/)?(test(s|ing)?/.*|conftest|test_[^/]*|[^/]*_test)\.py")
_OPTIONAL = re.compile(
    r"""(?:importorskip|find_spec)\(\s*(?:modname=)?["'](\w[\w.]*)"""
    r"|\btry:\s+(?:#.*\s+)*(?:import|from) (\w[\w.]*)"
)
_SKIP_REASON = re.compile(r"""(?i)\bskip\w*\((?:[^"'\n]*\n){0,2}[^"'\n]*["']([^"'\n]+)""")
_FOR_LACK = re.compile(r"(?i)install|requir|need|missing|available|import|not found|no module")
_FOR_PEOPLE = re.compile(r"dev(el(op(ment)?)?)?|docs?|lint(ing)?|typing|types?|bench(marks?)?")


def extras_for_tests(
    modules: Collection[str], extras: Mapping[str, list[str]], installed: Collection[str]
) -> dict[str, str]:
    """Return the smallest extra for each of the modules that is not installed, with that module."""
    by_package: dict[str, str] = {}
    for extra in sorted(extras, key=lambda name: len(extras[name])):
        for name in () if _FOR_PEOPLE.fullmatch(extra) else map(_name, extras[extra]):
            if name not in installed:
                by_package.setdefault(name, extra)
    found: dict[str, str] = {}
    for module in sorted(modules):
        top = module.partition(".")[0]
        guesses = [*providers(module), top, f"py{top}", f"python-{top}"]
        names = [canonicalize_name(each) for each in guesses]
        if top not in STANDARD_MODULES and not any(name in installed for name in names):
            for name in [each for each in names if each in by_package][:1]:
                found.setdefault(by_package[name], top)
    return found


def skipped_modules(reasons: Iterable[str]) -> set[str]:
    """Return the modules that some tests' reasons for skipping say, or may say, are missing."""
    lacks = filter(_FOR_LACK.search, reasons)
    return {word for reason in lacks for word in re.findall(r"\w+", f"{reason} {reason.lower()}")}


def optional_modules(files: Mapping[str, Path]) -> set[str]:
    """Return the modules that a project's test files can do without."""
    found: set[str] = set()
    for name in filter(_TEST_SOURCE.fullmatch, files):
        text = text_or_empty(files[name])
        found.update(asked or tried for asked, tried in _OPTIONAL.findall(text))
        found |= skipped_modules(_SKIP_REASON.findall(text))
    return found


def _name(line: str) -> str:
    try:
        return canonicalize_name(Requirement(line).name)
    except InvalidRequirement:  # reported if the extra is ever installed
        return ""
