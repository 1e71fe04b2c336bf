"""The choice of CUDA wheels, from what nvidia-smi prints."""

from types import SimpleNamespace

import pytest

from compatlab.devices import cuda
from compatlab.model.availability import Unavailable
from compatlab.model.outcome import Needs


@pytest.fixture(autouse=True)
def toolkit(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    (tmp_path / "lib64").mkdir()
    return tmp_path / "lib64"


def wheels(monkeypatch, listed, platform="host"):
    site = SimpleNamespace(is_host=platform == "host", info=SimpleNamespace(nvidia=True))
    monkeypatch.setattr(cuda, "_listed_gpus", lambda: listed)
    return cuda.Cuda().requirements(site, Needs(device="cuda", requires=("refrt",)))


@pytest.mark.parametrize(
    ("listed", "major"),
    [
        ("580.178.04, 9.0\n", 13),
        ("550.54.15, 8.9\n", 12),
        ("580.95.05, 7.0\n", 12),
        ("580.95.05, 8.6\n580.95.05, 6.1\n", 12),
        ("535.104.05, 8.0\n535.104.05, 3.7\n", 12),
    ],
)
def test_the_wheels_suit_the_driver_and_every_gpu(monkeypatch, listed, major):
    binding, compiler = wheels(monkeypatch, listed)
    assert binding == f"cuda-bindings>={major},<{major + 1}"
    assert compiler.endswith("-cu12") == (major == 12)


@pytest.mark.parametrize("listed", ["470.256.02\n", "525.60.13, 3.7\n"])
def test_a_machine_that_no_wheel_suits_is_told_the_requirement(monkeypatch, listed):
    with pytest.raises(Unavailable, match=f"driver 525 or later .* has driver {listed[:3]}"):
        wheels(monkeypatch, listed)


@pytest.mark.parametrize(
    ("driver", "installed", "wanted"),
    [
        ("580.1, 9.0", 13, ("cuda-bindings>=13,<14",)),
        ("580.1, 9.0", 12, ("cuda-bindings>=12,<13",)),
        ("550.1, 9.0", 13, ("cuda-bindings>=12,<13", "nvidia-cuda-nvrtc-cu12")),
    ],
)
def test_a_toolkit_that_the_driver_can_run_replaces_the_compilers_wheel(
    monkeypatch, toolkit, driver, installed, wanted
):
    (toolkit / f"libnvrtc.so.{installed}").touch()
    assert wheels(monkeypatch, driver) == wanted


def test_another_machine_is_not_judged_by_this_ones_driver(monkeypatch):
    assert wheels(monkeypatch, "470.256.02\n", "ssh:gpu")[0] == "cuda-bindings>=12,<13"
