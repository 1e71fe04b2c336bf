"""The inverse that `unique` gives for rows has one index for each row."""

import numpy as np

points = np.array([[1, 2], [3, 4], [1, 2], [5, 6]])
distinct, inverse = np.unique(points, axis=0, return_inverse=True)

assert inverse.ndim == 1, f"the inverse has the shape {inverse.shape}"
assert np.array_equal(distinct[inverse], points)
