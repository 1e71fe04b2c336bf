"""Recognises a CMake or cargo project, and gives the axes and arguments of its tests."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from packaging.version import Version

from compatlab import toolchains
from compatlab.config.document import table_at
from compatlab.config.suite_requirements import read_toml
from compatlab.errors import BadInput
from compatlab.files import text_or_empty
from compatlab.model.case import AxisValues, File, Subject, Suite, Tool

MANIFESTS: dict[Tool, str] = {"cargo": "Cargo.toml", "cmake": "CMakeLists.txt"}
RUNNERS: dict[Tool, str] = {"cargo": "cargo test", "cmake": "CTest"}
BUILD_TYPE = "CMAKE_BUILD_TYPE"
NO_BUILD_TYPE = "None"
"""Under it only a cell's own flags count. With an empty one, many projects choose `Release`."""
CMAKE_BUILD = ".compatlab-build"
FLAG_VARIABLES = ("CFLAGS", "CXXFLAGS")

_DEFAULTS: dict[Tool, AxisValues] = {
    "cargo": {"opt.profile": ("dev", "release")},
    "cmake": {"cc": ("gcc", "clang"), f"env.{BUILD_TYPE}": ("Debug", "Release")},
}
_OPTIONS: dict[Tool, dict[str, tuple[str, bool]]] = {
    "cargo": {
        **dict.fromkeys(("--features", "-F"), ("build", True)),
        **dict.fromkeys(("--all-features", "--no-default-features"), ("build", False)),
        **dict.fromkeys(("--package", "-p", "--exclude"), ("packages", True)),
    },
    "cmake": {"-D": ("build", True), **dict.fromkeys(("-R", "-E", "-L", "-LE"), ("tests", True))},
}
"""For each option that may follow `--`, its field of `Arguments` and whether it takes a value."""


class Arguments(NamedTuple):
    build: list[str]
    """CMake's definitions, or cargo's features."""
    packages: list[str]
    """cargo's options that choose among a workspace's members."""
    tests: list[str]
    """CTest's options that choose tests, or words that the name of a cargo test must have."""


def tool_of(folder: Path) -> Tool | None:
    """Return the tool whose manifest a folder has. With both, that is cargo."""
    return next((tool for tool, name in MANIFESTS.items() if (folder / name).is_file()), None)


def top_of(folder: Path, tool: Tool) -> Path:
    """Return the folder from which a project is built: for a crate, that of its workspace."""
    manifest = folder / MANIFESTS[tool]
    if rust := toolchains.language_of(manifest.name):

        def read(path: PurePosixPath) -> File | None:
            return File(Path(path).read_bytes()) if Path(path).is_file() else None

        return Path(rust.root_of(PurePosixPath(manifest), read) or folder)
    if not re.search(r"(?im)^\W*project\s*\(", text_or_empty(manifest)):
        for above in (each for each in folder.parents if (each / manifest.name).is_file()):
            raise BadInput(f"{manifest} declares no project; did you mean {above}?")
    return folder


def member_named(path: Path, top: Path) -> tuple[str, ...]:
    """Return cargo's option for the package at `path`, if that is a member below the top."""
    folder = (path.parent if path.is_file() else path).resolve()
    if folder == top:
        return ()
    name = table_at(read_toml(folder / MANIFESTS["cargo"]), "package").get("name")
    return ("--package", str(name)) if name else ()


def required_cmake(folder: Path) -> Version:
    """Return the oldest CMake that a project allows."""
    text = text_or_empty(folder / MANIFESTS["cmake"])
    found = re.search(r"(?im)^[^#\n]*cmake_minimum_required\s*\(\s*VERSION\W+(\d+(\.\d+)*)", text)
    return Version(found[1] if found else "0")


def subject_of(tool: Tool, folder: str, name: str, axes: Sequence[str]) -> Subject:
    """Return the subject that runs a project's tests, with further axes."""
    return Subject(
        name=name,
        script=MANIFESTS[tool] if tool == "cargo" else None,
        command=("cargo", "test") if tool == "cargo" else ("ctest",),
        axes=tuple(dict.fromkeys([*_DEFAULTS[tool], *axes])),
        values=_DEFAULTS[tool],
        suite=Suite(project=folder, tool=tool),
    )


def sets_optimisation(values: AxisValues) -> bool:
    """Whether some flags name a level, which that of CMake's `Release` would override."""
    flags = (each for name in FLAG_VARIABLES for each in values.get(f"env.{name}", ()))
    return any(re.search(r"(?:^|\s)-O", each) for each in flags)


def split_arguments(tool: Tool, args: Sequence[str]) -> Arguments:
    """Sort what followed `--` by what it is for. Raises `BadInput`."""
    found, words, options = Arguments([], [], []), iter(args), _OPTIONS[tool]
    for word in words:
        option = word.partition("=")[0] if word.startswith("--") else word
        option = "-D" if word.startswith("-D") else option
        if option in options:
            field, takes_value = options[option]
            value = [next(words, "")] if takes_value and option == word else []
            if value == [""]:
                raise BadInput(f"{word} needs a value")
            getattr(found, field).extend([word, *value])
        elif tool == "cargo" and not word.startswith("-"):
            found.tests.append(word)
        else:
            names = ", and parts of tests' names" if tool == "cargo" else ""
            raise BadInput(f"{word}: after --, a {tool} project takes {', '.join(options)}{names}")
    return found


def cmake_options(subject: Subject, variables: Mapping[str, str]) -> list[str]:
    """Return the options that configure a cell."""
    definitions = split_arguments("cmake", subject.args).build
    return [f"-D{BUILD_TYPE}={variables.get(BUILD_TYPE) or NO_BUILD_TYPE}", *definitions]


def cargo_options(subject: Subject, variables: Mapping[str, str]) -> list[str]:
    """Return the options of `cargo test` that choose a cell's profile, members and features."""
    arguments = split_arguments("cargo", subject.args)
    profile = variables.get("COMPATLAB_OPT_PROFILE", "dev")
    chosen = {"dev": [], "release": ["--release"]}.get(profile, ["--profile", profile])
    is_named = any(word.startswith(("-p", "--package")) for word in arguments.packages)
    return [*([] if is_named else ["--workspace"]), *arguments.packages, *arguments.build, *chosen]


def plain_command(subject: Subject, variables: Mapping[str, str]) -> list[str]:
    """Return a command that builds and tests the project as a cell does, without the lab."""
    assert subject.suite and subject.suite.tool
    only, chosen = subject.suite.only, split_arguments(subject.suite.tool, subject.args).tests
    if subject.suite.tool == "cargo":
        names = [re.sub(r"^.*?\.rs(::(doc::)?|$)|\[.*", "", each) for each in only] or chosen
        options = cargo_options(subject, variables)
        return ["cargo", "test", "--no-fail-fast", *options, "--", *filter(None, names)]
    escaped = "|".join(re.sub(r"[][^$.*+?|()\\]", r"\\\g<0>", each) for each in only)
    steps = (
        ["cmake", "-S", ".", "-B", CMAKE_BUILD, *cmake_options(subject, variables)],
        ["cmake", "--build", CMAKE_BUILD],
        ["cd", CMAKE_BUILD],
        ["ctest", "--output-on-failure", *(["-R", f"^({escaped})$"] if only else chosen)],
    )
    return ["sh", "-c", " && ".join(map(shlex.join, steps))]
