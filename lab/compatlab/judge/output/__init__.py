"""Compares what cells printed, so that a script needs no assertion. All pure.

`read_output` turns the runs of one cell into an `Output`. `compare` says how two of those differ,
`group_outputs` and `Groups` sort many, and `check_expected` holds one against a given text.
"""

from compatlab.judge.output.comparison import (
    Comparison,
    Likeness,
    LineChange,
    compare,
)
from compatlab.judge.output.expected import check_expected, expectation_of
from compatlab.judge.output.groups import Groups, group_outputs, label_of
from compatlab.judge.output.noise import Printed
from compatlab.judge.output.numbers import FORMATS, Gap, Tolerance, largest_error
from compatlab.judge.output.repeats import Output, read_output
from compatlab.judge.output.tokens import numbers_in

__all__ = [
    "FORMATS",
    "Comparison",
    "Gap",
    "Groups",
    "Likeness",
    "LineChange",
    "Output",
    "Printed",
    "Tolerance",
    "check_expected",
    "compare",
    "expectation_of",
    "group_outputs",
    "label_of",
    "largest_error",
    "numbers_in",
    "read_output",
]
