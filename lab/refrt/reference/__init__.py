"""What each operator should give: computed wider than its type, and rounded once.

A result is None where IEEE 754 and the array API standard allow more than one.
"""

from refrt.reference.elementwise import cast, elementwise
from refrt.reference.formats import FORMATS, Format, Number
from refrt.reference.reductions import matmul, reduction

__all__ = ["FORMATS", "Format", "Number", "cast", "elementwise", "matmul", "reduction"]
