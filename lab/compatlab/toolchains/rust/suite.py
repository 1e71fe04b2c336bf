"""Prepares the cells that test a cargo project: its crates are resolved and downloaded.

Each cell then builds the project itself, offline; see `compatlab.execute.native.cargo`.
"""

from pathlib import PurePosixPath

from compatlab import files
from compatlab.model.case import File, digest
from compatlab.model.outcome import Environment, Needs
from compatlab.toolchains.language import text_of
from compatlab.toolchains.rust.cargo import Cargo
from compatlab.toolchains.rust.project import LOCK, MANIFEST, parse
from compatlab.toolchains.rust.resolve import Resolution
from compatlab.toolchains.site import Parcel, Site, Tree, lay_out

RESOLVED = "COMPATLAB_CARGO_FILES"
"""The variable that names a folder with the cell's lock, and the manifests that its axes edit."""


def add_to(
    environment: Environment, site: Site, needs: Needs, cargo: Cargo, resolved: Resolution
) -> Environment:
    """Return the environment with all that cargo needs to build the project offline."""
    tree = resolved.files()
    with files.temporary_folder("crates") as folder, site.services.announce("fetching crates"):
        lay_out(dict(tree), folder)
        cargo.fetch(folder)
    edited: Tree = {LOCK: tree[LOCK]}
    for name, given in resolved.workspace.given.items():
        if PurePosixPath(name).name == MANIFEST and _differs(given, tree.get(name, given)):
            edited[name] = tree[name]
    parcel = Parcel("cargo-files", digest(edited), "a cargo project's lock", lambda _: edited)
    delivered = site.deliver(parcel, needs.private)
    return environment.extended(
        variables={**cargo.offline_variables, RESOLVED: delivered.path},
        measured=resolved.measured,
        identity=resolved.lock,
        folders=[delivered],
        notes=resolved.notes,
    )


def _differs(given: File, written: File) -> bool:
    """A manifest that is only spelled anew must stay as it is, since it may have a checksum."""
    return given != written and parse(text_of(given)) != parse(text_of(written))
