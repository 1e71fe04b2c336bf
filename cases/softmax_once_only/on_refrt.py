"""Softmax through refrt, in whatever state the earlier runs left its cache."""

import os

import scenario

import refrt
from refrt.errors import LoadError


def open_device():
    name = os.environ.get("COMPATLAB_DEVICE", "cpu")
    if scenario.SPOIL and name == "cpu":
        os.environ["CC"] = " ".join([os.environ.get("CC", "cc"), *scenario.foreign_flags()])
    if scenario.SPOIL and name == "cuda":
        major, _ = refrt.get_device().capability
        return refrt.get_device(arch="sm_90" if major == 8 else "sm_80")
    return refrt.get_device()


def check(device):
    scenario.check(lambda values: refrt.Tensor(values, device=device).softmax().tolist(), LoadError)


if __name__ == "__main__":
    check(open_device())
