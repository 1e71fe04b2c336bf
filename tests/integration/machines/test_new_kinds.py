"""A new toolchain and a new machine are each one class and one table entry.

`TOYS` registers one of each, and then runs the real command line.
"""

import sys

import pytest

import labs

TOYS = '''
import os, sys
from typing import NamedTuple

from compatlab.__main__ import main
from compatlab.agent_client import ProcessChannel, agent_command
from compatlab.machines import MACHINES
from compatlab.machines.base import Machine, RemoteSite
from compatlab.model.availability import Capability
from compatlab.model.case import digest
from compatlab.model.outcome import Address
from compatlab.model.versions import Scheme
from compatlab.toolchains import TOOLCHAINS
from compatlab.toolchains.base import Toolchain, not_installed
from compatlab.toolchains.prober import Probe
from compatlab.toolchains.site import Link, Parcel


class Letters(Scheme):
    example = "a or b"

    def version(self, text):
        return text if len(text) == 1 and text.isalpha() else None


class Program(NamedTuple):
    value: str
    path: str


class Toy(Toolchain):
    """Programs named toy-ANYTHING, which print their release."""

    scheme = Letters()
    title = "Toys"

    def installed(self, site):
        paths = site.programs("toy-.*")
        return [Program(site.prober.ask(Probe([path])).last_line, path) for path in paths]

    def find(self, site, value):
        for program in self.installed(site):
            if value in (program.value, "system"):
                return program
        raise not_installed(site, f"toy {value}", (each.value for each in self.installed(site)))

    def add_to(self, environment, site, needs, tool):
        parcel = Parcel("toy", digest(tool), "a toy", lambda _: {"toy": Link(tool.path)})
        folder = site.deliver(parcel, needs.private)
        return environment.extended(
            path=[folder.path], measured={"toy": tool.value}, folders=[folder]
        )

    def releases(self, site, family):
        return [program.value for program in self.installed(site)]


class Room(Machine):
    """A folder that serves as another machine's HOME and PATH."""

    argument = "NAME"

    def open(self, platform, here, agent_of):
        return RemoteSite(Address(platform, (sys.executable,)), here, agent_of)

    def connect(self, address):
        home = os.path.abspath(address.platform.partition(":")[2])
        variables = {"HOME": home, "PATH": f"{home}:/usr/bin:/bin"}
        return ProcessChannel(agent_command(*address.python), variables)

    def capability(self, name, here):
        return Capability(name, "present", "any folder")


TOOLCHAINS["toy"] = Toy()
MACHINES["room"] = Room()
main()
'''


@pytest.fixture
def toys(lab, monkeypatch):
    """The host has the releases a and b, and the room `attic` has b and c."""
    for path, release in {"bin/1": "a", "bin/2": "b", "attic/1": "b", "attic/2": "c"}.items():
        lab.write(path.replace("/", "/toy-"), f"#!/bin/sh\necho {release}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(lab.root / "bin"), prepend=":")
    monkeypatch.setattr(labs, "COMMAND", [sys.executable, str(lab.write("toys.py", TOYS))])
    lab.use_wheels(("dep", "1.0"))
    script = "import dep, os; os.system('toy')"
    lab.case("c", script, subject='axes = ["toy"]\nrequires = ["dep"]')
    return lab


def test_a_new_toolchain_works_on_the_host_and_on_a_new_machine(toys):
    results = toys.run("-a", "toy=a,b,c", "-a", "platform=host,room:attic", "-j", "1", code=3)
    seen = {
        (each.axes.get("platform", "host"), each.axes["toy"]): (
            (each.measured["toy"], toys.output(each)) if each.status == "pass" else each.signature
        )
        for each in results.values()
    }
    assert seen == {
        ("host", "a"): ("a", "a\n"),
        ("host", "b"): ("b", "b\n"),
        ("host", "c"): "this machine has no toy c; it has a, b",
        ("room:attic", "a"): "room:attic has no toy a; it has b, c",
        ("room:attic", "b"): ("b", "b\n"),
        ("room:attic", "c"): ("c", "c\n"),
    }
    assert list(toys.root.glob("attic/.cache/compatlab/received/**/dep/__init__.py"))


def test_a_new_toolchain_has_ranges_in_its_own_scheme(toys):
    results = toys.run("-a", "toy=a..z", "-j", "1")
    assert [each.axes["toy"] for each in results.values()] == ["a", "b"]


def test_bad_values_of_the_new_kinds_are_refused(toys):
    assert "write one like a or b" in toys.cli("run", "-a", "toy=12", code=2).stderr
    assert "write room:NAME" in toys.cli("run", "-a", "platform=room", code=2).stderr


def test_doctor_lists_the_new_kinds(toys):
    toys.env["DOCKER_HOST"] = f"unix://{toys.root}/no-engine"
    printed = toys.cli("doctor", code=None).stdout
    assert "Toys" in printed and "room:NAME" in printed
