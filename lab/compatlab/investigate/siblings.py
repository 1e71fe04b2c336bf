"""The files that travel with a script whose folder is no case, and may hold anything."""

import ast
import contextlib
import os
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath

from compatlab.config import limits
from compatlab.config.case import read_files
from compatlab.config.document import decode, read_bytes
from compatlab.errors import BadInput
from compatlab.model.case import File

_WORD = re.compile(r"[\w.+@/-]+")
_LEADING_VARIABLE = re.compile(r"\$\{?\w+\}?\"?/|\)\"?/")
_PROJECT_NAME = re.compile(r"""\bname\s*=\s*["']?([\w.-]+)""")
_SOURCES = {".sh", ".bash", ".c", ".cc", ".cpp", ".h", ".hpp"}


def gather(
    script: Path, extra: Iterable[Path], arguments: Iterable[str], installed: Collection[str]
) -> dict[str, File]:
    """The script, the `extra` paths, and all that these import or name in the script's folder.

    `installed` are the packages under test and the requirements, which no file may shadow.
    """
    folder = Path(os.path.abspath(script)).parent
    shadows = _Shadows(folder, installed)
    files = {script.name: File(read_bytes(script, limits.CASE_BYTES), os.access(script, os.X_OK))}
    for path in extra:
        files |= _given(folder, path)
    for name in files:
        if package := shadows.by_name(name):
            top = PurePosixPath(name).parts[0]
            raise BadInput(f"{top} would be imported in place of the package {package}; rename it")

    pending = [*arguments, *(each for n, f in files.items() for each in _mentions(n, f.content))]
    looked_at = set(files)
    for mention in pending:
        name = os.path.normpath(mention)
        if name in looked_at or not _is_sibling(folder, name) or shadows.cast_by(name):
            continue
        looked_at.add(name)
        for new, file in read_files(folder, [folder / name]).items():
            if new not in files:
                files[new] = file
                pending += _mentions(new, file.content)
        _check_limits(script, files)
    return files


class _Shadows:
    def __init__(self, folder: Path, installed: Collection[str]) -> None:
        self._folder = folder
        self._modules = {_module(name): name for name in installed}
        projects = [folder / name for name in ("pyproject.toml", "setup.cfg", "setup.py")]
        texts = [path.read_text(errors="replace") for path in projects if path.is_file()]
        named = {_module(name) for text in texts for name in _PROJECT_NAME.findall(text)}
        self._in_checkout = bool(named & self._modules.keys())

    def by_name(self, name: str) -> str | None:
        top, *below = PurePosixPath(name).parts
        importable = below or top.endswith(".py") or (self._folder / top).is_dir()
        return self._modules.get(_module(top.removesuffix(".py"))) if importable else None

    def cast_by(self, name: str) -> bool:
        """In a package's own checkout, its modules may bear any name: PyYAML's is `yaml`."""
        top = PurePosixPath(name).parts[0]
        is_package = (self._folder / top / "__init__.py").is_file() and top not in ("test", "tests")
        return bool(self.by_name(name)) or (self._in_checkout and is_package)


def _module(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _given(folder: Path, path: Path) -> dict[str, File]:
    """A path below the script's folder keeps its place. Any other lands beside the script."""
    if not path.exists():
        raise BadInput(f"--file {path}: no such file or folder")
    whole = Path(os.path.abspath(path))
    return read_files(folder if whole.is_relative_to(folder) else whole.parent, [whole])


def _is_sibling(folder: Path, name: str) -> bool:
    outside = name == "." or name.startswith("/") or ".." in PurePosixPath(name).parts
    return not outside and os.path.exists(folder / name)


def _check_limits(script: Path, files: dict[str, File]) -> None:
    size = sum(len(file.content) for file in files.values())
    if len(files) > limits.CASE_FILES or size > limits.CASE_BYTES:
        raise BadInput(
            f"{script}: the files that it names exceed the limit of {limits.CASE_FILES:,} files "
            f"and {limits.CASE_BYTES >> 20} MiB; move it to a folder of its own"
        )


def _mentions(name: str, content: bytes) -> Iterator[str]:
    """Paths that a file may need, from the script's folder. Most of them do not exist."""
    path = PurePosixPath(name)
    is_script = content.startswith(b"#!")
    if not (is_script or path.suffix.lower() in {".py", *_SOURCES}):
        return
    text = content.decode(errors="replace")
    with contextlib.suppress(BadInput):
        text = decode(content)
    is_python = path.suffix.lower() == ".py" or (is_script and "python" in text.partition("\n")[0])
    for mention in _in_python(text) if is_python else _file_names(text):
        yield from dict.fromkeys((mention, str(path.parent / mention)))


def _file_names(text: str) -> list[str]:
    """A bare word is more likely prose or a command than the name of a sibling."""
    words = _WORD.findall(_LEADING_VARIABLE.sub(" ./", text))
    return [word for word in words if "." in word or "/" in word]


def _in_python(text: str) -> Iterator[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):  # it may be for a newer Python than ours
        for module in re.findall(r"(?m)^\s*(?:from|import)\s+(\w+)", text):
            yield from (module, f"{module}.py")
        yield from _file_names(text)
        return
    prose = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        for module in _imports(node):
            yield from (module, f"{module}.py")
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in prose:
            if node.value.isprintable() and len(node.value) < 200:
                yield from (node.value, f"{node.value}.py")
            yield from _file_names(node.value)


def _imports(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name.partition(".")[0] for alias in node.names]
    if isinstance(node, ast.ImportFrom) and node.module and not node.level:
        return [node.module.partition(".")[0]]
    return []
