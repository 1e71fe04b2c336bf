"""Guesses where a package's repository is, and which of its commits is a release.

Runs of the script at those commits show whether a guess was right.
"""

import contextlib
import re
import tomllib
from importlib.metadata import Distribution
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from compatlab import git
from compatlab.files import decode_text, text_or_empty
from compatlab.git.clone import Clone
from compatlab.model.cell import without_credentials
from compatlab.model.versions import version_or_none

_FORGE = re.compile(
    r"(?:git\+)?(?:\w+://)?(?:git@)?(?:www\.)?"
    r"(github\.com|gitlab\.[\w.]+|codeberg\.org|bitbucket\.org)[/:]"
    r"(?!sponsors/|orgs/)([\w.-]+/[\w.-]+?)(?:\.git)?(?:[/#?@].*)?"
)
_SOURCE_LABEL = re.compile(r"(?i)source|repo|code|git")
_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_PLAIN_WORDS = "(?:releases?|rel|version|ver|tags?|stable|python|py|[vr])*"
_VERSION_FILES = (*_PROJECT_FILES, "Cargo.toml", "__init__.py", "*version*.py", "__about__.py")


def web_page(url: str | None) -> str | None:
    """Return the page of a repository on a well-known forge."""
    found = _FORGE.fullmatch(without_credentials(url or ""))
    return f"https://{found[1]}/{found[2]}" if found else None


def repository_of(distribution: Distribution) -> str | None:
    """Return the URL of the repository that a package's metadata names."""
    metadata = distribution.metadata
    links = [each.partition(",")[::2] for each in metadata.get_all("Project-URL") or ()]
    links += [("home", url) for url in metadata.get_all("Home-page") or ()]
    sources = [url.strip() for label, url in links if _SOURCE_LABEL.search(label)]
    pages = (web_page(url.strip()) for url in [*sources, *(url for _, url in links)])
    others = (without_credentials(url) for url in sources if "://" in url)
    return next(filter(None, pages), None) or next(others, None)


def current_checkout(package: str, url: str | None) -> Path | None:
    """Return the checkout that the current folder is in, if it is that of the package."""
    top = git.output("rev-parse", "--show-toplevel", folder=Path.cwd())
    if not top:
        return None
    root = Path(top.removesuffix("\n"))
    remotes = (git.output("remote", "--verbose", folder=root) or "").split()
    if (page := web_page(url)) and page.lower() in {str(web_page(it)).lower() for it in remotes}:
        return root
    folders = [each for each in (Path.cwd(), *Path.cwd().parents) if each.is_relative_to(root)]
    names = {_name_in(name, text_or_empty(it / name)) for it in folders for name in _PROJECT_FILES}
    module = package.replace("-", "_")
    has_module = any((root / place / module / "__init__.py").exists() for place in ("", "src"))
    return root if package in names or (names == {None} and has_module) else None


def project_folder(clone: Clone, commit: str, package: str) -> str:
    """Return the folder of a commit that builds the package, which is empty for its top."""
    entries = clone.entries(commit)
    listed = [path for path in map(PurePosixPath, entries) if path.name in _PROJECT_FILES]
    listed.sort(key=lambda path: len(path.parts))
    folders = (
        path.parent
        for path in listed
        if _name_in(path.name, decode_text(clone.content(entries[str(path)]))) == package
    )
    folder = next(folders, listed[0].parent if listed else PurePosixPath())
    return "/".join(folder.parts)


def commit_of(clone: Clone, package: str, version: str) -> str | None:
    """Return the commit of a release: that of its tag, or else the one that set its number."""
    tag = tag_of(clone.git("tag", "--list").split(), package, version)
    if tag is None and clone.fetch():
        return commit_of(clone, package, version)
    if tag:
        return clone.commit_of(f"refs/tags/{tag}")
    number = f"[Vv][Ee][Rr][Ss][Ii][Oo][Nn].*[ \"'=]{version.replace('.', '[.]')}([\"']|$)"
    places = [f":(glob)**/{name}" for name in _VERSION_FILES]
    options = ("--all", "--reverse", "--topo-order", "--format=%H", "--no-patch", f"-G{number}")
    return next(iter(clone.git("log", *options, "--", *places).split()), None)


def tag_of(tags: list[str], package: str, version: str) -> str | None:
    """Return the tag of a release, such as v1.2.0, rel_1_2, release/1.2 or mylib-1.2-final.

    One that names the package comes before a plain one, and that before one with another name.
    """
    wanted, ranked = version_or_none(version.partition("+")[0]), []
    own = re.sub(r"[\W_]", "", package)
    for tag in tags if wanted else ():
        for start in re.finditer(r"(?<!\d)(?<!\d\.)\d", tag):
            prefix, rest = tag[: start.start()], tag[start.start() :]
            number = re.sub(rf"(?i)[-_./@]?(final|release|stable|ga|{package})$|\+.*", "", rest)
            if wanted not in map(version_or_none, (number, re.sub(r"[-_](?=\d)", ".", number))):
                continue
            letters = re.sub(r"[\W_]", "", prefix.lower())
            is_named = re.fullmatch(f"{_PLAIN_WORDS}{own}{_PLAIN_WORDS}", letters) is not None
            is_plain = re.fullmatch(_PLAIN_WORDS, letters) is not None
            if is_named or not re.search(r"\d[-_]$", prefix):  # or it is the end of a longer number
                ranked.append((not is_named, not is_plain, rest != version, len(tag), tag))
    return min(ranked)[-1] if ranked else None


def _name_in(file: str, text: str) -> str | None:
    """Return the name that one of a project's files gives it."""
    if file != "pyproject.toml":
        found = re.search(r"""(?m)^name *= *([\w.-]+)$|\bname *= *["']([\w.-]+)["']""", text)
        return found and canonicalize_name(found[1] or found[2])
    with contextlib.suppress(ValueError, KeyError, TypeError):
        tables = tomllib.loads(text)
        return canonicalize_name((tables.get("project") or tables["tool"]["poetry"])["name"])
    return None
