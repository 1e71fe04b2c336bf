"""Compiles a resolved project into a folder that holds the one program which its cells run."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from compatlab import files
from compatlab.agent.fingerprint import fingerprint
from compatlab.agent.scratch import remove
from compatlab.cache import Entry
from compatlab.errors import LabError
from compatlab.model.availability import BuildFailed
from compatlab.model.case import digest
from compatlab.model.outcome import Environment, Needs
from compatlab.packages.services import Services
from compatlab.toolchains.rust.cargo import Cargo, download_error, refuse_broken_setup
from compatlab.toolchains.rust.project import PROGRAM
from compatlab.toolchains.rust.resolve import Resolution
from compatlab.toolchains.site import lay_out

_ONLY_AT_RUN_TIME = re.compile(r"TZ|LC_\w+|RUST_(BACKTRACE|LOG|TEST_\w+)|\w+_NUM_THREADS")
"""These `env` axes do not reach the build, so that their cells share one."""
_UNDECLARED = re.compile(
    r"(?:missing (?:a )?crate(?: named)?|undeclared crate or module|or unlinked crate"
    r"|can't find crate for) `(\w+)`"
)

Message = dict[str, Any]


def build(
    services: Services, cargo: Cargo, resolved: Resolution, needs: Needs, tools: Environment
) -> Entry:
    """Return a folder with `bin/rust-program`. `tools` has the compilers that the build gets."""
    assert needs.script_project
    project = needs.script_project
    given = {k: v for k, v in needs.build_variables if not _ONLY_AT_RUN_TIME.fullmatch(k)}
    variables = {"PATH": os.pathsep.join(tools.path), **tools.variables, **given}
    variables["CARGO_INCREMENTAL"] = "0"
    toolchain = digest(tools.identity, given, str(cargo.home))
    tree = resolved.files()

    def compile_into(folder: Path) -> None:
        # Tests find the project's programs by a path that is compiled in, so these must stay.
        is_own = any(b"CARGO_BIN_EXE" in file.content for file in tree.values())
        shared = services.cache.downloads("cargo") / f"target-{toolchain[:12]}"
        target = folder / "target" if is_own else shared
        label = f"compiling {project.script} with Rust {cargo.tool.value}"
        with services.announce(label), files.lock(target.with_suffix(".lock")):
            lay_out(dict(tree), folder / "project")
            offline = ["--offline"] * services.network.offline
            fetch = ["fetch", "--target", cargo.tool.target, *offline]
            if (done := cargo.online(folder / "project", fetch)).returncode:
                raise download_error(done.stderr, cargo.tool)
            programs = _compile(cargo, resolved, folder / "project", target, variables)
            _install(programs, folder / "bin", project.folder, resolved)

    key = (toolchain, tree, project.folder, project.script)
    label = f"build of {project.script} with Rust {cargo.tool.value}"
    return services.cache.obtain("rust", key, label, compile_into, private=needs.private)


def _compile(
    cargo: Cargo, resolved: Resolution, project: Path, target: Path, variables: Mapping[str, str]
) -> list[Message]:
    """Build in a target folder that others share, so that a crate is compiled only once.

    Returns cargo's message about each executable.
    """
    seal = target.with_suffix(".fingerprint")
    if seal.exists() and seal.read_text() != fingerprint(str(target)):
        remove(str(target))
    seal.unlink(missing_ok=True)  # cargo itself recovers from a build that is interrupted
    variables = {**variables, "CARGO_TARGET_DIR": str(target)}
    # Another script may have the same package name, and cargo tells them apart only by time.
    for member in resolved.workspace.members:
        cargo.offline(project, ["clean", "--package", member], variables)
    arguments = [*resolved.workspace.target, "--message-format=json"]
    if arguments[0] == "build" and cargo.tool.is_at_least("1.74"):
        arguments.append("--keep-going")  # or chance would decide which of two errors is seen
    done = cargo.offline(project, arguments, variables)
    seal.write_text(fingerprint(str(target)))
    messages = [json.loads(line) for line in done.stdout.splitlines() if line.startswith('{"')]
    if done.returncode:
        raise _failure(cargo, resolved, messages, done.stderr, project, target)
    is_test = arguments[0] == "test"
    return [it for it in messages if it.get("executable") and it["profile"]["test"] == is_test]


def _failure(
    cargo: Cargo,
    resolved: Resolution,
    messages: list[Message],
    stderr: str,
    project: Path,
    target: Path,
) -> Exception:
    errors = [it for it in messages if it.get("message", {}).get("level", "").startswith("error")]
    errors.sort(key=lambda each: each["target"]["name"])
    rendered = "".join(each["message"].get("rendered") or "" for each in errors)
    said = re.sub(r"(?m)^ +(?:Compiling|Blocking|Locking) .*\n", "", stderr)
    output = (rendered + said).replace(f"{project}/", "").replace(str(target), "target")
    output = re.sub(rf"{re.escape(str(cargo.home))}/registry/src/[^/]+", "<crates>", output)
    refuse_broken_setup(output, cargo.tool)
    own = [it for it in errors if it["target"]["src_path"].startswith(str(project))]
    found = _UNDECLARED.search("".join(it["message"].get("rendered") or "" for it in own))
    if found and resolved.workspace.is_lone_file:
        name = found[1]
        if name not in (each.replace("-", "_") for each in resolved.workspace.dependencies):
            return LabError(
                f"the script uses the crate {name}, which it does not declare; pass "
                f"-a crate.{name}=latest, or list it under [dependencies] in the script's header"
            )
    if not errors and not re.search("could not compile|custom build command", stderr):
        return download_error(output, cargo.tool)
    return BuildFailed(output)


def _install(programs: list[Message], folder: Path, workdir: str, resolved: Resolution) -> None:
    folder.mkdir()
    if resolved.workspace.target[0] == "build":
        names = [each["target"]["name"] for each in programs]
        wanted = names[0] if len(names) == 1 else resolved.workspace.default_program
        if wanted not in names:
            raise LabError(
                f"the project has {len(names)} programs; name the source of one as the script"
            )
        shutil.copy(programs[names.index(wanted)]["executable"], folder / PROGRAM)
        return
    lines = []
    for number, each in enumerate(sorted(programs, key=lambda it: it["target"]["src_path"])):
        copy = shutil.copy(each["executable"], folder / f"tests-{number}")
        lines.append(f'{shlex.quote(str(copy))} "$@"')
    if not lines:
        raise LabError("the project has neither a program nor tests")
    lines[-1] = f"exec {lines[-1]}"
    start = ["#!/bin/sh", "set -e", f"cd {shlex.quote(f'./{workdir}/{resolved.workspace.folder}')}"]
    (folder / PROGRAM).write_text("\n".join([*start, *lines, ""]))
    (folder / PROGRAM).chmod(0o755)
