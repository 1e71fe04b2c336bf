"""The conformance suite on fetched compilers and drivers.

Each gets a process of its own: PoCL and lavapipe each bring an LLVM, and crash when they meet.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import refrt_parts

pytestmark = pytest.mark.slow

SUITE = Path(__file__).with_name("test_conformance.py")


def conforms(device, variables, *arguments):
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(SUITE), *arguments],
        env={**os.environ, **variables, "REFRT_TEST_DEVICES": device},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout


@pytest.mark.parametrize("device", ["opencl", "webgpu"])
def test_a_driver_that_the_lab_provides_conforms(device):
    environment = refrt_parts.environment(python="system", device=device, requires=("refrt",))
    assert environment.measured["device.driver"]
    assert environment.measured["device.probed.threadgroup_float_atomic"] == "false"
    assert (environment.evidence == "software-gpu") == (environment.gpu is None)
    conforms(device, environment.variables)


@pytest.mark.parametrize("version", ["14", "18.1.8"])
def test_a_clang_with_no_working_bf16_conforms(version):
    compiler = shlex.join(refrt_parts.clang(version))
    conforms("cpu", {"CC": compiler}, "-k", "pattern or edges or atomic or softmax")


@pytest.mark.parametrize("python", ["3.9", "pypy3.9"])
def test_the_oldest_interpreters_need_only_the_standard_library(python):
    refrt_parts.need_cc()
    environment = refrt_parts.environment(python=python, requires=("refrt",))
    script = Path(__file__).parents[3] / "cases" / "threadgroup_atomic" / "on_refrt.py"
    for device in ("interp", "cpu"):
        variables = {**os.environ, "COMPATLAB_DEVICE": device, "REFRT_CACHE": os.devnull}
        output = subprocess.check_output([environment.python, "-B", script], env=variables)
        assert b"[2.0, 1.0, 2.0]" in output


def test_every_cuda_kernel_compiles_with_no_gpu():
    requires = ("refrt", "cuda-bindings>=13", "nvidia-cuda-nvrtc>=13")
    environment = refrt_parts.environment(python="system", requires=requires)
    script = Path(__file__).with_name("compile_for_cuda.py")
    output = subprocess.check_output([environment.python, "-B", script], text=True)
    assert output.splitlines() == [
        "sm_75 lacks bf16",
        "sm_90 lacks nothing",
    ]
