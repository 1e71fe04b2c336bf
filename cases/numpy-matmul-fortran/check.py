"""The product of two stacks of matrices is the same in either memory order."""

import numpy as np

a = np.arange(1.0, 25.0).reshape(3, 2, 4)
b = np.arange(1.0, 61.0).reshape(3, 4, 5)
in_fortran_order = np.matmul(a, b, order="F")

assert np.array_equal(in_fortran_order, a @ b), "the product depends on the order"
