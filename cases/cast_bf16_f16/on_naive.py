"""refrt, but it looks each kernel up by name in one library. The library always builds."""

import library
import on_refrt

import refrt

device = refrt.get_device()
device.source = lambda *_: library.guarded(device.dialect, library.GUARDS[device.name])
on_refrt.check()
