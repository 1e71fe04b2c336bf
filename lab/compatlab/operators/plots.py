"""A function's largest error in each range of its input, as one character for each range."""

import numpy as np

from compatlab.operators.arrays import Array

EDGES = (-64, -32, -20, -14, -10, -7, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7, 10, 14, 20, 32)
"""The powers of two between the ranges of positive inputs. Negative ones mirror them."""
LEVELS = "0123456789abcdefghijklmnopqrstuv"
"""Level 0 is no error, and level n one of up to 2**(n - 1) ULP. The last has all greater ones."""
NO_INPUT = "."


def plot_of(x: Array, ulp: Array) -> str:
    """Return a character for each range, from the most negative inputs to the most positive."""
    usable = np.isfinite(x) & (x != 0)
    x, ulp = x[usable], np.nan_to_num(ulp[usable], nan=np.inf, posinf=np.inf)
    side = len(EDGES) + 1
    ranges = np.searchsorted(2.0 ** np.array(EDGES), np.abs(x), side="right")
    levels = np.where(ulp == 0, 0, np.ceil(np.log2(np.clip(ulp, 1, 2.0 ** (len(LEVELS) - 2)))) + 1)
    worst = np.full(2 * side, -1)
    np.maximum.at(worst, np.where(x > 0, side + ranges, side - 1 - ranges), levels.astype(int))
    return "".join(NO_INPUT if level < 0 else LEVELS[level] for level in worst)
