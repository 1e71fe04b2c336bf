"""Wheels for the machines that no test can reach."""

import pytest

from compatlab.machines.local import HostSite
from compatlab.model.availability import NoWheel, Unavailable
from compatlab.model.outcome import Needs
from compatlab.packages.services import Services
from compatlab.toolchains.python import system_packages, venvs
from compatlab.toolchains.python.interpreters import Interpreter


@pytest.mark.parametrize(
    ("system", "arch", "libc", "name"),
    [
        ("linux", "x86_64", "glibc-2.27", "x86_64-manylinux_2_17"),
        ("linux", "aarch64", "glibc-2.30", "aarch64-manylinux_2_28"),
        ("linux", "x86_64", "glibc-2.43", "x86_64-manylinux_2_40"),
        ("linux", "aarch64", "musl-1.2.5", "aarch64-unknown-linux-musl"),
        ("android", "aarch64", "bionic", "aarch64-linux-android"),
        ("linux", "x86_64", "bionic", "x86_64-linux-android"),
    ],
)
def test_no_wheel_is_chosen_that_needs_a_newer_or_another_libc(system, arch, libc, name):
    assert venvs.wheel_platform({"os": system, "arch": arch, "libc": libc}) == name


@pytest.mark.parametrize(("arch", "libc"), [("armv7l", "bionic"), ("x86_64", "glibc-2.12")])
def test_a_machine_that_uv_has_no_name_for_gets_no_wheels(arch, libc):
    with pytest.raises(Unavailable, match=f"cannot choose wheels for linux {arch}"):
        venvs.wheel_platform({"os": "linux", "arch": arch, "libc": libc})


def install(services, facts, *requires, version="3.12.1", build=()):
    """Installs for a remote machine with these facts, whose interpreter is never started."""
    site = HostSite(services)
    site.name, site.is_remote, site.host = "ssh:phone", True, HostSite(services)
    python = Interpreter("/usr/bin/python3", version, "cpython", False, False, "", facts=facts)
    needs = Needs(requires=requires, build=build)
    target, tools = venvs.install_target(site.base_environment(needs), site, needs, python)
    return venvs.cross_install(site, needs, python, target, tools)


def test_metals_binding_is_installed_for_a_macs_own_python():
    facts = {"os": "macos", "arch": "aarch64"}
    installed, _ = install(Services(), facts, "refrt", "pyobjc-framework-Metal", version="3.9.6")
    assert list(installed.folder.glob("Metal/*.cpython-39-darwin.so"))
    assert (installed.folder / "refrt/backends/metal.py").exists()


@pytest.mark.parametrize(("release", "version"), [("13.7", "1"), ("15.3.1", "2"), ("26.0", "3")])
def test_a_mac_gets_the_wheels_of_its_own_release(index, new_services, release, version):
    for number, macos in (("1", 13), ("2", 14), ("3", 26)):
        index.wheel("metal", number, tag=f"py3-none-macosx_{macos}_0_arm64")
    facts = {"os": "macos", "arch": "aarch64", "os.release": f"macOS {release}"}
    installed, _ = install(new_services(), facts, "metal")
    assert installed.measured["pkg.metal"] == version


def test_a_phone_uses_its_own_build_rather_than_a_prerelease(index, new_services, monkeypatch):
    index.sdist("fast", "2")
    index.wheel("fast", "2", tag="py3-none-win_amd64")
    index.wheel("fast", "3rc1", tag="py3-none-android_24_arm64_v8a")
    index.sdist("pure", "1")
    facts = {"os": "android", "arch": "aarch64", "libc": "bionic"}
    own = system_packages.Package("fast", "1.5", [], {"fast": "/usr/lib/fast"}, [0])
    monkeypatch.setattr(system_packages, "compiled", lambda site, python: {"fast": own})

    installed, links = install(new_services(), facts, "fast", "pure", build=("pure",))
    assert installed.measured == {"pkg.fast": "1.5", "pkg.pure": "1"}
    assert [link.target for link in links.values()] == ["/usr/lib/fast"]
    with pytest.raises(NoWheel, match="cannot build fast from source for ssh:phone"):
        install(new_services(), facts, "fast>=2")
