"""Any use of numpy will do, since it is the import that dies."""

import numpy

total = numpy.ones(8).sum()
assert total == 8, f"eight ones add up to {total}"
