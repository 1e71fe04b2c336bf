"""What `why` varies for a script that uses a GPU, and how that use is seen."""

import os
import re
import sys

import pytest

from compatlab.agent import gpu_use
from compatlab.search.why.experiments import Setup
from compatlab.search.why.variations import VARIATIONS, Clues, variations

SETUP = Setup({"platform": "host", "python": "./env", "pkg.torch": "2.11.0"})


def changes(clues, **more):
    return variations(VARIATIONS, Setup(SETUP | more), clues)


def test_the_switches_of_the_installed_libraries_come_before_the_device():
    found = changes(Clues("behaviour", gpu="cuda"))
    assert found[0] == {"env.NVIDIA_TF32_OVERRIDE": "0"}
    assert found.index({"env.TORCHDYNAMO_DISABLE": "1"}) < found.index({"device": "cpu"})
    assert {"env.JAX_DISABLE_JIT": "1"} not in found


def test_a_script_that_opened_no_gpu_gets_neither():
    found = {axis for each in changes(Clues("behaviour")) for axis in each}
    assert not found & {"device", "env.NVIDIA_TF32_OVERRIDE", "env.TORCHDYNAMO_DISABLE"}


def test_another_makers_gpu_gets_only_the_librarys_switches():
    found = changes(Clues("behaviour"), device="opencl", **{"pkg.tinygrad": "0.14.0"})
    assert {"env.NOOPT": "1"} in found
    assert {"env.NVIDIA_TF32_OVERRIDE": "0"} not in found


def test_a_hunt_turns_reduced_precision_on():
    found = changes(Clues("unseen", gpu="cuda"), **{"pkg.cupy-cuda13x": "14.0.0"})
    assert {"env.CUPY_TF32": "1"} in found


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_device_file_counts_only_while_it_is_open(monkeypatch):
    monkeypatch.setattr(gpu_use, "_DRIVERS", {"full": re.compile("/dev/full")})
    with open("/dev/full", "rb"):
        assert gpu_use.driver_opened_by([os.getpid()]) == "full"
    assert gpu_use.driver_opened_by([os.getpid()]) is None
