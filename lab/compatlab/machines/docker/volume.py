"""The volume in which containers find their packages. They mount it read-only.

A volume, unlike a folder of this machine, also works with an engine that runs elsewhere.
"""

import os
import tempfile

import msgspec

from compatlab.machines.docker import engine
from compatlab.machines.remote import Delivered, Parcel
from compatlab.machines.tree import Link, Tree, pack
from compatlab.packages.context import Context

_READY = "ready"


def deliver(context: Context, image_id: str, parcel: Parcel) -> Delivered:
    def present() -> dict[str, str]:
        request = {"op": "list", "image": image_id, "folder": f"{engine.MOUNT}/{_READY}"}
        return msgspec.json.decode(engine.ask(request), type=dict[str, str])

    def obtain() -> Delivered:
        name = context.once("docker volume", present).get(parcel.key, "").removeprefix("../")
        return Delivered(f"{engine.MOUNT}/{name or _send(context, image_id, parcel)}")

    return context.once(("docker volume", parcel.key), obtain)


def _send(context: Context, image_id: str, parcel: Parcel) -> str:
    """To a folder with a new name, which counts only once the archive's last entry links to it."""
    name = f"{parcel.key}-{os.urandom(4).hex()}"
    content = parcel.tree(f"{engine.MOUNT}/{name}")
    tree: Tree = {f"{name}/{path}": item for path, item in content.items()}
    tree[f"{_READY}/{parcel.key}"] = Link(f"../{name}")
    with context.announce(f"sending {parcel.label} to Docker"), tempfile.TemporaryFile() as archive:
        pack(tree, archive)
        engine.ask({"op": "put", "image": image_id}, archive)
    return name
