"""How a probe's answer becomes a record. Real drivers are in tests/integration/refrt."""

import json
import struct
import subprocess
import sys
from types import SimpleNamespace

import msgspec
import pytest

from compatlab import host
from compatlab.agent.macho import linked_sdk
from compatlab.devices import DEVICES
from compatlab.errors import LabError
from compatlab.machines.local import HostSite
from compatlab.model.availability import Unavailable
from compatlab.model.outcome import Environment, Needs, Outcome
from compatlab.packages.services import Services, Settings
from compatlab.toolchains.python import interpreters

CELL = Environment(python="cell/python", path=(), measured={}, identity="cell")
PROBER = Environment(python="prober/python", path=(), measured={}, identity="prober")
ABSENT = Outcome(exit_code=77, output="noise\nrefrt: error: found no device\nmore noise")


def answer(kind="hardware", driver="1.0"):
    report = {"name": "G", "driver": driver, "kind": kind}
    report |= {"advertised": {"f16": True, "families": ["a", "b"]}, "probed": {"f16": False}}
    return Outcome(exit_code=0, output=f"1 error generated.\n{json.dumps(report)}\nbye")


@pytest.fixture
def attach(tmp_path):
    def attach(name, outcome, requires=("refrt",), **options):
        attach.seen = []
        environments = SimpleNamespace(
            build=lambda _: PROBER, run_once=lambda place, *_: attach.seen.append(place) or outcome
        )
        needs = Needs(device=name, requires=requires, options=tuple(options.items()))
        site = HostSite(Services(Settings(cache=str(tmp_path), wheels=str(tmp_path))))
        site.info = msgspec.structs.replace(site.info, facts={"os": "macos"}, nvidia=True)
        return DEVICES[name].add_to(CELL, site, needs, environments)

    return attach


@pytest.mark.parametrize(
    ("kind", "evidence", "gpu"),
    [
        ("hardware", "native", "G"),
        ("virtual", "virtual-gpu", "G"),
        ("software", "software-gpu", None),
    ],
)
def test_the_record_has_what_was_advertised_beside_what_was_probed(attach, kind, evidence, gpu):
    environment = attach("metal", answer(kind))
    assert (environment.evidence, environment.gpu) == (evidence, gpu)
    assert environment.variables == {"COMPATLAB_DEVICE_NAME": "G"}
    assert environment.measured == {
        "device.name": "G",
        "device.driver": "1.0",
        "device.advertised.f16": "true",
        "device.advertised.families": "a, b",
        "device.probed.f16": "false",
    }


def test_a_new_driver_is_a_new_environment(attach):
    assert attach("cuda", answer()).identity != attach("cuda", answer(driver="2.0")).identity


def test_another_subject_gets_no_binding_and_is_probed_elsewhere(attach):
    assert (
        DEVICES["opencl"].requirements(HostSite(Services()), Needs(requires=("numpy==1.19",))) == ()
    )
    assert attach("opencl", answer(), requires=()).python == CELL.python
    assert [place.python for place in attach.seen] == [PROBER.python]


def test_the_probe_gets_the_cells_adapter_and_the_hosts_driver_path(attach, monkeypatch):
    monkeypatch.setenv("VK_DRIVER_FILES", "mine.json")
    environment = attach("webgpu", answer(), adapter="H100")
    assert attach.seen[0].variables["COMPATLAB_OPT_ADAPTER"] == "H100"
    assert environment.variables["VK_DRIVER_FILES"] == "mine.json"


def test_a_named_adapter_is_never_replaced_by_the_software_driver(attach):
    with pytest.raises(Unavailable, match=r"^found no device$") as caught:
        attach("opencl", ABSENT, adapter="NVIDIA")
    assert caught.value.reason == "no-hardware"


@pytest.mark.parametrize(("system", "reason"), [("linux", "network"), ("macos", "no-hardware")])
def test_only_linux_turns_to_conda_forge_for_a_driver(attach, monkeypatch, system, reason):
    monkeypatch.setattr(host, "system", lambda: system)
    with pytest.raises(Unavailable) as caught:
        attach("webgpu", ABSENT)
    assert caught.value.reason == reason


def test_a_device_that_is_there_but_broken_is_an_error(attach):
    with pytest.raises(LabError, match="does not work: SIGSEGV"):
        attach("cuda", Outcome(signal="SIGSEGV"))


def mach_o(command):
    return (
        b"\xcf\xfa\xed\xfe"
        + struct.pack("<7I", 0, 0, 2, 2, 0, 0, 0)
        + b"\x1b\0\0\0\x08\0\0\0"
        + command
    )


NEW = mach_o(struct.pack("<6I", 0x32, 24, 1, 0xB0000, 0xF0200, 0))
OLD = mach_o(struct.pack("<4I", 0x24, 16, 0xA0900, 0xA0F00))
BOTH = (
    struct.pack(">12I", 0xCAFEBABE, 2, 0x1000007, 0, 48, 56, 0, 0x100000C, 0, 104, 64, 0)
    + OLD
    + NEW
)


@pytest.mark.parametrize(
    ("contents", "arch", "sdk"),
    [
        (NEW, "aarch64", "15.2"),
        (BOTH, "aarch64", "15.2"),
        (BOTH, "x86_64", "10.15"),
        (NEW[:50], "aarch64", None),
        (b"#!/bin/sh", "aarch64", None),
    ],
)
def test_the_linked_sdk_is_read_from_the_program(tmp_path, contents, arch, sdk):
    (tmp_path / "python").write_bytes(contents)
    assert linked_sdk(str(tmp_path / "python"), arch) == sdk


@pytest.mark.parametrize(("contents", "sdk"), [(NEW, "15.2"), (b"\x7fELF", None)])
def test_the_interpreters_probe_measures_the_sdk(tmp_path, contents, sdk):
    """The same text is run on the host, over SSH and in a container."""
    (tmp_path / "python").write_bytes(contents)
    pretend = f"import sys; sys._base_executable = {str(tmp_path / 'python')!r}\n"
    printed = subprocess.check_output(
        [sys.executable, "-I", "-c", pretend + interpreters.probe_script(with_facts=False)]
    )
    assert (
        msgspec.json.decode(printed, type=interpreters.Interpreter).measured.get("python.sdk")
        == sdk
    )


@pytest.mark.parametrize(("xcrun", "state"), [("/bin/metal\n", "present"), (None, "absent")])
def test_doctor_on_a_mac(monkeypatch, tmp_path, xcrun, state):
    (tmp_path / "python").write_bytes(NEW)
    monkeypatch.setattr("sys.executable", str(tmp_path / "python"))
    monkeypatch.setattr(host, "system", lambda: "macos")
    monkeypatch.setattr(host, "facts", lambda: {"os": "macos", "cpu": "Apple M4"})
    monkeypatch.setattr(host, "output_of", lambda argv: xcrun)
    chip, sdk, compiler = DEVICES["metal"].capabilities("metal", HostSite(Services()))
    assert (chip.detail, sdk.detail[-8:], compiler.state) == ("Apple M4", "SDK 15.2", state)
