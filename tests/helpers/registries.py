"""Registries of crates and of Julia packages in a folder, for real cargo and real Pkg."""

import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import uuid
from pathlib import Path

import tomlkit

from compatlab.packages.julia_registries import zstd


class Crates:
    """A local registry, and a cargo home whose configuration puts it in place of crates.io."""

    def __init__(self, root):
        self.folder, self.home = root / "registry", root / "cargo-home"
        self.home.mkdir(parents=True)
        (self.folder / "index").mkdir(parents=True)
        (self.home / "config.toml").write_text(
            '[source.crates-io]\nreplace-with = "ours"\n'
            '[source.ours]\nlocal-registry = "registry"\n'
            '[build]\nrustflags = ["--no-such-flag"]\n'
        )

    def publish(self, name, version, source="", *, needs=None, day="2024-01-01", **entry):
        """Each crate has `VERSION`. Names have four letters or more."""
        needs = needs or {}
        manifest = {"package": {"name": name, "version": version, "edition": "2021"}}
        if "rust_version" in entry:
            manifest["package"]["rust-version"] = entry["rust_version"]
        files = {
            "Cargo.toml": tomlkit.dumps(manifest | {"dependencies": needs}),
            "src/lib.rs": f'pub const VERSION: &str = "{version}";\n{source}',
        }
        crate = self.folder / f"{name}-{version}.crate"
        with tarfile.open(crate, "w:gz") as archive:
            for path, text in files.items():
                member = tarfile.TarInfo(f"{name}-{version}/{path}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        plain = {"features": [], "optional": False, "default_features": True, "kind": "normal"}
        line = {
            "name": name,
            "vers": version,
            "deps": [{"name": other, "req": req, **plain} for other, req in needs.items()],
            "cksum": hashlib.sha256(crate.read_bytes()).hexdigest(),
            "features": {},
            "yanked": False,
            "pubtime": f"{day}T12:00:00Z",
        }
        index = self.folder / "index" / name[:2] / name[2:4] / name
        index.parent.mkdir(parents=True, exist_ok=True)
        with index.open("a") as file:
            file.write(json.dumps(line | entry) + "\n")


class JuliaPackages:
    """A depot with one registry, whose packages are in git repositories beside it."""

    def __init__(self, root):
        self.root, self.depot = root, root / "depot"
        self.folder = self.depot / "registries" / "Ours"
        self.trees = {}
        self._packages = {}

    def publish(self, name, version, source="", *, needs=(), yanked=False, files=None):
        """Each package has `RELEASE`."""
        repository = self.root / "repositories" / name
        dependencies = {other: uuid_of(other) for other in needs}
        about = {"name": name, "uuid": uuid_of(name)}
        _write(repository / "Project.toml", about | {"version": version, "deps": dependencies})
        code = f'module {name}\nconst RELEASE = "{version}"\n{source}\nend\n'
        _write(repository / "src" / f"{name}.jl", code)
        for path, text in (files or {}).items():
            _write(repository / path, text)
        git = ["git", "-C", repository, "-c", "user.name=lab", "-c", "user.email=lab@example.org"]
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", version]):
            subprocess.run([*git, *command], check=True)
        tree = subprocess.check_output([*git, "rev-parse", "HEAD^{tree}"], text=True).strip()
        self.trees[name, version] = tree

        self._packages[about["uuid"]] = {"name": name, "path": name}
        registry = {"name": "Ours", "uuid": uuid_of("Ours"), "packages": self._packages}
        _write(self.folder / "Registry.toml", registry)
        _write(self.folder / name / "Package.toml", about | {"repo": str(repository)})
        release = {"git-tree-sha1": tree} | ({"yanked": True} if yanked else {})
        for file, table in (("Versions.toml", release), ("Deps.toml", dependencies)):
            with (self.folder / name / file).open("a") as opened:
                opened.write(tomlkit.dumps({version: table}))

    def pack_with_zstd(self):
        """Store the registry as Julia 1.13 does."""
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for path in filter(Path.is_file, self.folder.rglob("*")):
                archive.add(path, str(path.relative_to(self.folder)))
        shutil.rmtree(self.folder)
        self.folder.with_suffix(".tar.zst").write_bytes(zstd.compress(packed.getvalue()))
        pointer = {"git-tree-sha1": "1" * 40, "uuid": uuid_of("Ours"), "path": "Ours.tar.zst"}
        _write(self.folder.with_suffix(".toml"), pointer)

    def manifest(self, julia, releases, needs):
        """The Manifest.toml that Pkg would have written while these releases were the latest."""
        entries = {
            name: [
                {"uuid": uuid_of(name), "version": version}
                | ({"deps": needs[name]} if name in needs else {})
                | {"git-tree-sha1": self.trees[name, version]}
            ]
            for name, version in releases.items()
        }
        return tomlkit.dumps({"julia_version": julia, "manifest_format": "2.0", "deps": entries})


def uuid_of(name):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def _write(path: Path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else tomlkit.dumps(content))
