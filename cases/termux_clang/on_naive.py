"""refrt, but it uses the language's own bfloat type with no probe."""

import on_refrt
import unprobed

import refrt

device = refrt.get_device()
if device.name == "cpu":
    device.source = unprobed.source
else:
    device.supports = lambda feature: True
on_refrt.check()
