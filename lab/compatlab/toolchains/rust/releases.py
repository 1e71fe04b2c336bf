"""Finds a release of Rust: on PATH, among rustup's toolchains, or on conda-forge."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from compatlab.errors import BadInput, LabError
from compatlab.model.availability import Unavailable
from compatlab.model.semver import SEMVER, Semantic, SemVer, semver
from compatlab.model.status import Reason
from compatlab.toolchains.base import not_installed
from compatlab.toolchains.language import conda_spec, newest_fitting
from compatlab.toolchains.prober import Probe
from compatlab.toolchains.site import Site

OLDEST = semver("1.41")
_CHANNEL = re.compile(r"(stable|beta|nightly)(-\d{4}-\d\d-\d\d)?")
_NO_INSTALL = {"RUSTUP_AUTO_INSTALL": "0"}


class RustScheme(Semantic):
    example = "1.80, 1.80.1, stable or nightly"

    def clean(self, text: str) -> str:
        if _CHANNEL.fullmatch(text.lower()):
            return text.lower()
        value = super().clean(text)
        if semver(value) < OLDEST:
            raise BadInput(f"the lab runs Rust from {OLDEST} on, not {value}")
        return value


class Rustc(NamedTuple):
    value: str
    folder: Path
    """Holds the real `rustc` and `cargo`, not rustup's stand-ins, which need the user's HOME."""
    target: str
    description: str
    """All that `rustc -vV` prints."""

    def is_at_least(self, series: str) -> bool:
        return semver(self.value).release >= semver(series).release

    @property
    def version(self) -> SemVer:
        return semver(self.value)


def find(site: Site, value: str) -> Rustc:
    """`system` is the rustc on PATH, or conda-forge's newest where the machine has none."""
    if value == "system":
        return _on_path(site) or _fetch(site, "Rust", "rust")
    if _CHANNEL.fullmatch(value):
        for name, tool in of_rustup(site).items():
            if name == f"{value}-{tool.target}":
                return tool
        summary = f"rustup has no toolchain {value} here; run `rustup toolchain install {value}`"
        raise Unavailable(Reason.NO_TOOL, summary)
    known = {each.version: each for each in reversed(installed(site))}
    if version := newest_fitting(value, known):
        return known[version]
    if not semver(value).is_final:
        raise not_installed(site, f"Rust {value}", (each.value for each in installed(site)))
    tool = _fetch(site, f"Rust {value}", conda_spec("rust", value))
    if not SEMVER.matches(value, tool.value):
        raise LabError(f"conda-forge's Rust {value} says that it is {tool.value}")
    return tool


def installed(site: Site) -> list[Rustc]:
    return list(dict.fromkeys(filter(None, [_on_path(site), *of_rustup(site).values()])))


def of_rustup(site: Site) -> dict[str, Rustc]:
    home = Path(os.environ.get("RUSTUP_HOME") or Path(site.info.home, ".rustup"))
    found = {each.name: _measure(site, each / "bin") for each in sorted(home.glob("toolchains/*"))}
    return {name: tool for name, tool in found.items() if tool}


def _on_path(site: Site) -> Rustc | None:
    for program in site.programs("rustc"):
        root = site.prober.ask(Probe([program, "--print", "sysroot"], variables=_NO_INSTALL))
        if root.ok and (tool := _measure(site, Path(root.last_line, "bin"))):
            return tool
    return None


def _fetch(site: Site, label: str, spec: str) -> Rustc:
    tool = _measure(site, site.services.conda.prefix(label, [spec]) / "bin")
    if tool is None:
        raise Unavailable(Reason.NO_TOOL, f"conda-forge's {label} does not start on this machine")
    return tool


def _measure(site: Site, folder: Path) -> Rustc | None:
    program = str(folder / "rustc")
    answer = site.prober.ask(Probe([program, "-vV"]), [program])
    facts = dict(re.findall(r"(?m)^([\w-]+): (.+)$", answer.output))
    if not (answer.ok and (folder / "cargo").exists() and SEMVER.version(facts.get("release", ""))):
        return None
    return Rustc(facts["release"], folder, facts.get("host", ""), answer.output)
