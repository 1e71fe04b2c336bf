"""Searches, which choose the next cell to run. They are built from four pure parts.

An `oracle` says what an observation is: the bug, a pass, another failure, or no evidence. The
`sampler` repeats runs until chance is ruled out. `bisection` searches a sequence, and `minimise`
a set.
"""
