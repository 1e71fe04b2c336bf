"""An interpreter for the emulated machine, and a virtual environment that starts it there."""

import shlex
from pathlib import Path

from compatlab import axes, host
from compatlab.cache import Entry
from compatlab.machines import linux
from compatlab.machines.qemu.exec_wrapper import Kit
from compatlab.machines.qemu.guest import Guest
from compatlab.machines.tree import lay_out, script
from compatlab.model.availability import Unavailable
from compatlab.model.status import Reason
from compatlab.packages import conda
from compatlab.packages.context import Context
from compatlab.packages.install import Installed
from compatlab.provision import cross_install
from compatlab.toolchains import python as pythons
from compatlab.toolchains.python import Interpreter


def program(context: Context, guest: Guest, value: str) -> str:
    """This machine's own where it fits. Otherwise conda-forge's, with `system` as its series."""
    if guest.root is None:
        return pythons.interpreter(context, value).executable
    if value == "system":
        value = ".".join(pythons.interpreter(context, "system").version.split(".")[:2])
    release = axes.split("python", value)
    if not release or not release.version or release.version < pythons.OLDEST:
        raise Unavailable(Reason.NO_TOOL, f"there is no Python {value} for {guest.arch}")
    specs = pythons.conda_specs(release)
    label = f"Python {value} for {guest.arch}"
    prefix = conda.prefix(context, label, specs, linux.SUBDIRS[guest.arch])
    return str(prefix / "bin" / pythons.program_name(release))


def venv(
    context: Context, kit: Kit, python: Interpreter, installed: Installed, private: str | None
) -> Entry:
    """Its `bin/python` is a script, which the interpreter takes for `sys.executable`."""
    sh = host.which("sh")

    def build(folder: Path) -> None:
        command = shlex.join([kit.emulate, f"{folder}/bin/python", python.executable])
        tree = cross_install.venv(installed, python, str(folder), sh)
        lay_out(tree | {"bin/python": script(f'#!{sh}\nexec {command} "$@"\n')}, folder)

    key = (kit.emulate, python, str(installed.folder))
    return context.once(
        ("emulated env", key),
        lambda: context.cache.obtain("env", key, "emulated environment", build, private=private),
    )
