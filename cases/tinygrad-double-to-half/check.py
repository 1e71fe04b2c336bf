"""Numbers that a half can hold exactly survive the cast from double, on the C backend."""

import numpy
from tinygrad import Device, Tensor, dtypes

EXACT = [3.0, -0.25, 1024.0, 0.375, -12.0]

backend = next(name for name in ("CLANG", "CPU") if name in Device._devices)
doubles = Tensor(numpy.array(EXACT, dtype="float64"), device=backend)
halves = doubles.cast(dtypes.half).numpy().tolist()

assert halves == EXACT, f"the cast to half gave {halves}"
