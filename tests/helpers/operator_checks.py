"""Judges a Python function as the operator of a library, without a cell."""

import ml_dtypes
import numpy as np

from compatlab.cache import Cache
from compatlab.operators.calls import calls_of
from compatlab.operators.cell.adapter import LONG_NAMES
from compatlab.operators.judging import Answer, Rules, judged
from compatlab.operators.table import Check

TYPES = {name: np.dtype(long) for name, long in LONG_NAMES.items() if name != "bf16"}
TYPES["bf16"] = np.dtype(ml_dtypes.bfloat16)


def checked(op, types, function, *, on_gpu=False):
    """The record of `function` as `op`. `types` is such as `f16`, or `f32-bf16` for a cast."""
    check = Check(op, tuple(types.split("-")))
    calls, answers = calls_of(check, Cache()), {}
    for number, call in enumerate(calls):
        pairs = zip(call.operands, check.operand_types, strict=True)
        given = [operand.view(TYPES[type]) for operand, type in pairs]
        with np.errstate(all="ignore"):
            result = np.asarray(function(*given, *([] if call.axis is None else [call.axis])))
        type = next(name for name, dtype in TYPES.items() if dtype == result.dtype)
        answers[number] = Answer(type, result.shape, result.tobytes())
    return judged(check, calls, answers, Rules(on_gpu=on_gpu, follows_standard=False))
