"""Compares what cells printed, so that a script needs no assertion. All pure.

`read_output` turns the runs of one cell into an `Output`. `compare` says how two of those differ,
`group` sorts many, and `check_expected` holds one against a given text.
"""

from compatlab.judge.output.comparison import Comparison, LineChange, compare, compare_repeating
from compatlab.judge.output.expected import check_expected, expectation_of
from compatlab.judge.output.groups import group, label_of
from compatlab.judge.output.matching import Likeness
from compatlab.judge.output.numbers import FORMATS, Gap, Tolerance, largest_error
from compatlab.judge.output.runs import Output, read_output
from compatlab.judge.output.tokens import Printed, numbers_in

__all__ = [
    "FORMATS",
    "Comparison",
    "Gap",
    "Likeness",
    "LineChange",
    "Output",
    "Printed",
    "Tolerance",
    "check_expected",
    "compare",
    "compare_repeating",
    "expectation_of",
    "group",
    "label_of",
    "largest_error",
    "numbers_in",
    "read_output",
]
