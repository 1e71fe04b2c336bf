"""Softmax through tinygrad, in whatever state the earlier runs left its cache."""

import os

import scenario
import tinygrad_device
from tinygrad import Tensor

device = tinygrad_device.choose()
if scenario.SPOIL and os.environ.get("COMPATLAB_DEVICE", "cpu") == "cpu":
    # clang reads further arguments from this variable, whoever starts it.
    flags = " ".join(f"+{flag}" for flag in scenario.foreign_flags())
    os.environ["CCC_OVERRIDE_OPTIONS"] = f"# {flags}"

scenario.check(lambda values: Tensor(values, device=device).softmax().tolist(), Exception)
