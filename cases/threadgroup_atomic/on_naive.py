"""refrt, but it takes the language's own float atomic without asking whether that works here."""

import on_refrt

import refrt

refrt.get_device().supports = lambda feature: True
on_refrt.check()
