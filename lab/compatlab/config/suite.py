"""Recognises a file of tests, which `python FILE` would only define, and runs it with pytest."""

import ast
import re
import warnings
from collections.abc import Iterator

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_RUNNERS = re.compile(
    r"(?:unittest|absltest|test|nose2?|pytest)\.main|(?:\w+\.)*(?:TextTestRunner|run_tests)|globals"
)
_EXITS = {"exit", "quit", "sys.exit", "os._exit"}

_RUNNER = '''\
"""Written by compatlab: runs a test file. A run in which no test ran does not pass."""

import sys

import pytest

ARGUMENTS = {arguments!r}
outcomes = set()


class Plugin:
    def pytest_terminal_summary(self, terminalreporter):
        outcomes.update(terminalreporter.stats)


if __name__ == "__main__":
    code = int(pytest.main(ARGUMENTS + sys.argv[1:], [Plugin()]))
    if code in (0, 5) and not outcomes & {{"passed", "xfailed", "xpassed"}}:
        code = 77 if "skipped" in outcomes else 5
    sys.exit(code)
'''
# Without capture, what a test printed before a crash or a timeout is kept.
_OPTIONS = ["-q", "--tb=short", "--capture=no", "--confcutdir=."]


def parse(text: str) -> ast.Module | None:
    """Parses Python source. None if that fails, as it does for a newer Python's syntax."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def pytest_options(text: str) -> list[str] | None:
    """The options for pytest if the file needs pytest to run its tests, and otherwise None.

    A bare `pytest.main([...])` runs them, but drops their exit status.
    """
    tree = parse(text)
    if tree is None:
        names = re.findall(r"(?m)^(?:async )?def (test\w*)|^class (Test\w*|\w+(?=\(.*Test))", text)
        unused = all(len(re.findall(rf"\b{a or b}\b", text)) == 1 for a, b in names)
        return [] if names and unused and not re.search(r"__main__|\.main\(", text) else None
    tests = list(_tests(tree))
    if not tests:
        return None
    started = list(_run_on_start(tree))
    for node in started:
        if isinstance(node, ast.Expr) and _called(node.value) == "pytest.main":
            listed = next((each.elts for each in ast.walk(node) if isinstance(each, ast.List)), [])
            texts = [str(each.value) for each in listed if isinstance(each, ast.Constant)]
            return [text for text in texts if not text.endswith(".py")]
    if any(_called(node) == "unittest.main" for node in started):  # it runs its own classes only
        others = {t.name for t in tests if not (isinstance(t, ast.ClassDef) and t.bases)}
        used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        return [] if others - used else None
    return None if _runs_them(tree, started, {each.name for each in tests}) else []


def runner(name: str, options: list[str]) -> tuple[str, bytes]:
    """The name and the text of the script that runs the test file `name`."""
    source = _RUNNER.format(arguments=[*_OPTIONS, *options, f"./{name}"])
    return f".pytest-{name.replace('/', '-')}", source.encode()


def calls_pytest(text: str) -> bool:
    return re.search(r"(?m)^[^#\n]*\bpytest\.main\(", text) is not None


def _tests(tree: ast.Module) -> Iterator[ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef]:
    """The functions and classes that pytest would collect."""
    for node in _run_on_start(tree):
        if isinstance(node, _FUNCTIONS) and node.name.startswith("test"):
            yield node
        elif isinstance(node, ast.ClassDef):
            named = node.name.startswith("Test") or any(
                "Test" in ast.unparse(b) for b in node.bases
            )
            methods = [each.name for each in node.body if isinstance(each, _FUNCTIONS)]
            if named and any(method.startswith("test") for method in methods):
                yield node


def _run_on_start(tree: ast.Module) -> Iterator[ast.AST]:
    """Every node outside the bodies of functions and classes."""
    pending: list[ast.AST] = list(tree.body)
    for node in pending:
        yield node
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            pending += ast.iter_child_nodes(node)


def _runs_them(tree: ast.Module, started: list[ast.AST], tests: set[str]) -> bool:
    """Whether the file is a program: it uses a test, starts a runner or has a main of its own."""
    defined = {n.name: n for n in started if isinstance(n, (*_FUNCTIONS, ast.ClassDef))}
    guards = [n for n in started if isinstance(n, ast.If) and "__main__" in ast.unparse(n.test)]
    in_main = {_called(node) for guard in guards for node in ast.walk(guard)}
    last = tree.body[-1]
    exits = isinstance(last, ast.Raise) or _called(getattr(last, "value", last)) in _EXITS
    if exits or in_main - {"", "print"}:
        return True
    reached, seen = list(started), set()
    for node in reached:
        if _RUNNERS.fullmatch(_called(node)):
            return True
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            if node.id in tests:
                return True
            if node.id in defined and node.id not in seen:
                seen.add(node.id)
                reached += ast.walk(defined[node.id])
    return False


def _called(node: ast.AST) -> str:
    return ast.unparse(node.func) if isinstance(node, ast.Call) else ""
