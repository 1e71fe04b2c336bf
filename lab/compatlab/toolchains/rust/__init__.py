"""The `rust` axis: rustc and cargo, and for a Rust script the program that they build of it."""

import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from types import MappingProxyType
from typing import TYPE_CHECKING

from compatlab.model.availability import BuildFailed, Capability
from compatlab.model.case import File, digest
from compatlab.model.outcome import Environment, Folder, Needs
from compatlab.model.project import Project
from compatlab.model.semver import SemVer
from compatlab.model.versions import is_path, is_url
from compatlab.packages import sources, urls
from compatlab.toolchains.language import (
    RESOLVED_LOCK,
    Exists,
    Language,
    Recipe,
    fetchable_versions,
    require_host,
)
from compatlab.toolchains.rust import releases
from compatlab.toolchains.rust.releases import Rustc, RustScheme
from compatlab.toolchains.site import Link, Parcel, Site, Tree

if TYPE_CHECKING:
    from compatlab.toolchains.rust.resolve import Resolution

_OF_PYTHON = re.compile(
    r"(?m)^(?:source *= *\{|(?:requires-python|python-versions|requires_python) *=)"
)


class Rust(Language[Rustc]):
    """The modules that drive cargo are imported on first use, since every run loads this one."""

    scheme = RustScheme()
    title = "Rust"
    fetchable = f"Rust from {releases.OLDEST} on, by release"
    synonyms = ("rustc", "cargo", "toolchain")
    overridden_by = ("RUSTC", "CARGO_BUILD_RUSTC", "RUSTUP_TOOLCHAIN", "PATH")
    prefix = sources.CRATES
    suffix = ".rs"
    manifest = "Cargo.toml"
    lock_name = "Cargo.lock"
    settings = MappingProxyType({"CARGO_PROFILE_DEV_OPT_LEVEL": "3"})
    entry_points = (manifest,)

    def find(self, site: Site, value: str) -> Rustc:
        require_host(site, "Rust")
        return releases.find(site, value)

    def add_to(
        self, environment: Environment, site: Site, needs: Needs, tool: Rustc
    ) -> Environment:
        tree: Tree = {name: Link(str(tool.folder / name)) for name in ("rustc", "cargo", "rustdoc")}
        parcel = Parcel("shims", digest(tree), f"links to Rust {tool.value}", lambda _: tree)
        links = site.deliver(parcel, needs.private)
        environment = environment.extended(
            path=[links.path],
            measured={"rust": tool.value},
            identity=tool.description,
            folders=[links],
        )
        if not (needs.script_project and needs.script_project.prefix == self.prefix):
            return environment

        from compatlab.toolchains.rust.build import build
        from compatlab.toolchains.rust.cargo import Cargo

        resolved = site.once(_resolve, self.package_needs(needs), tool)
        try:
            built = build(site.services, Cargo(site.services, tool), resolved, needs, environment)
        except BuildFailed as failure:
            raise BuildFailed(failure.output, environment.measured | resolved.measured) from None
        return environment.extended(
            path=[str(built.path / "bin")],
            measured=resolved.measured,
            identity=resolved.lock,
            folders=[Folder(str(built.path), built.fingerprint)],
            notes=resolved.notes,
        )

    def releases(self, site: Site, family: str) -> list[SemVer]:
        own = [each.version for each in releases.installed(site) if each.version.is_final]
        return [*own, *fetchable_versions(site, "rust", releases.OLDEST)]

    def capabilities(self, site: Site) -> list[Capability]:
        found = releases.installed(site)
        return [Capability(each.value, "present", str(each.folder)) for each in found]

    def read(self, script: str, text: str) -> tuple[str, ...]:
        from compatlab.toolchains.rust import project

        (project.parse if script.endswith(self.manifest) else project.header)(text)
        return (project.PROGRAM,)

    def is_lock(self, text: str) -> bool:
        """`uv.lock` has the same tables, but each of its sources is a table too."""
        if not re.search(r"(?m)^\[\[package\]\]", text) or _OF_PYTHON.search(text):
            return False
        from compatlab.toolchains.rust.resolve import read_lock

        return bool(read_lock(text))

    def root_of(self, script: PurePosixPath, exists: Exists) -> PurePosixPath | None:
        from compatlab.toolchains.rust import project

        return project.root_of(script, exists)

    def dependencies_in(self, lock: str) -> dict[str, list[str]]:
        from compatlab.toolchains.rust.resolve import read_lock

        graph: dict[str, list[str]] = {}
        for crate in read_lock(lock):
            graph.setdefault(crate.name, []).extend(each.split()[0] for each in crate.dependencies)
        return graph

    def required(self, project: Project, offered: Iterable[str]) -> list[str]:
        from compatlab.toolchains.rust.project import Workspace

        return Workspace(project, offered).dependencies

    def resolve(self, site: Site, needs: Needs, tool: Rustc) -> dict[str, str]:
        resolved = site.once(_resolve, self.package_needs(needs), tool)
        return resolved.measured | {"rust": tool.value, RESOLVED_LOCK: resolved.lock}

    def recipe(
        self, project: Project, values: Mapping[str, str], measured: Mapping[str, str]
    ) -> Recipe:
        from compatlab.toolchains.rust.project import CRATES_IO, Workspace
        from compatlab.toolchains.rust.resolve import Crate, lock_of, origin_of

        versions = self.named_in(measured)
        workspace = Workspace(project, versions)
        locked = []
        for key, version in versions.items():
            name, value = key.partition("@")[0], values.get(f"{self.prefix}.{key}", "")
            if is_path(value):
                workspace.choose(name, {"path": value})
            elif is_url(value):
                repository = urls.split_git_url(value).repository
                workspace.choose(name, {"git": repository, "rev": measured[f"source.{name}"]})
            elif f"source.{name}" not in measured:
                locked.append(Crate(name, version, CRATES_IO))
                if key == name and (value or workspace.from_registry(name)):
                    workspace.choose(name, origin_of(locked[-1]))
        files = workspace.files() | {self.lock_name: File(lock_of(locked).encode())}
        release = measured["rust"]
        release = values.get("rust", "nightly") if "-" in release else release
        verb, *selection = [word for word in workspace.target if word != "--no-run"]
        manifest = f"{project.folder}/{self.manifest}"
        command = ["cargo", verb.replace("build", "run"), "-q", "--manifest-path", manifest]
        return Recipe(
            files={name: file for name, file in files.items() if (name, file) not in project.files},
            set_up=[
                f"rustup toolchain list | grep -q {shlex.quote(f'^{release}-')} ||"
                f" rustup toolchain install --profile minimal {shlex.quote(release)}",
                f'tools=$(dirname "$(rustup which --toolchain {shlex.quote(release)} rustc)")',
                'ln -s "$tools/rustc" "$tools/cargo" "$tools/rustdoc" "$env/bin"',
            ],
            command=[*command, *selection, "--"],
            limits=[f"the exact build of Rust {measured['rust']}."] * ("-" in measured["rust"]),
        )


def _resolve(site: Site, needs: Needs, tool: Rustc) -> "Resolution":
    from compatlab.toolchains.rust.cargo import Cargo
    from compatlab.toolchains.rust.resolve import resolve

    return resolve(site.services, Cargo(site.services, tool), needs)
