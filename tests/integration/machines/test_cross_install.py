"""Wheels for the machines that no test can reach."""

import pytest

from compatlab.model.availability import Unavailable
from compatlab.model.outcome import Needs
from compatlab.packages.context import Context
from compatlab.provision import cross_install
from compatlab.toolchains.python import Interpreter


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
    assert cross_install.wheel_platform({"os": system, "arch": arch, "libc": libc}) == name


@pytest.mark.parametrize(("arch", "libc"), [("armv7l", "bionic"), ("x86_64", "glibc-2.12")])
def test_a_machine_that_uv_has_no_name_for_gets_no_wheels(arch, libc):
    with pytest.raises(Unavailable, match=f"cannot choose wheels for linux {arch}"):
        cross_install.wheel_platform({"os": "linux", "arch": arch, "libc": libc})


def test_metals_binding_is_installed_for_a_macs_own_python():
    python = Interpreter("/usr/bin/python3", "3.9.6", "cpython", False, False, "")
    needs = Needs(requires=("refrt", "pyobjc-framework-Metal"))
    installed, _ = cross_install.install(
        Context(), needs, python, {"os": "macos", "arch": "aarch64"}
    )
    assert list(installed.folder.glob("Metal/*.cpython-39-darwin.so"))
    assert (installed.folder / "refrt/backends/metal.py").exists()
