"""Three files of a gigabyte each add up to three gigabytes."""

import numpy as np

sizes = [1_000_000_000] * 3
total = np.array(sizes).sum()

assert int(total) == sum(sizes), f"the total wrapped around in {total.dtype}, to {total}"
