"""Grades each element that a library returned. `docs/ops.md` gives these rules in words."""

from enum import IntEnum
from itertools import product
from typing import NamedTuple

import numpy as np

from compatlab.operators.arrays import Array, numbers, ranks, rounded
from compatlab.operators.table import Check, limit_of, limit_of_terms
from refrt import reference
from refrt.reference import FORMATS, Format


class Grade(IntEnum):
    """From best to worst."""

    EXACT = 0
    FLUSHED = 1
    """Right, if denormals count as zero."""
    OTHER_ZERO = 2
    """A zero of the other sign, where the standards allow either."""
    CLOSE = 3
    ROUNDED_TWICE = 4
    INACCURATE = 5
    SIGN_OF_ZERO = 6
    SPECIAL_CASE = 7
    NOT_EXACT = 8
    UNEXPLAINED = 9


class Graded(NamedTuple):
    grades: Array
    ulp: Array
    """Each element's error. It is NaN where only one of the two values is NaN."""


_EITHER_ZERO = {"maximum", "minimum", "clip", "sign", "remainder", "floor_divide", "nextafter"}
_NO_SPECIAL_CASES = {"sigmoid", "erf", "logaddexp"}
_SQUARING = {"asinh", "acosh", "atan", "atan2", "hypot", "divide", "floor_divide", "remainder"}
_EXPONENTIAL = {"sinh", "cosh", "logaddexp"}
_ROUNDINGS = 16
"""How many roundings a formula may take, each with the whole error of its type."""
_FEW = 8
"""So few inputs with an error of 2 ULP do not show that a function computes in a 16-bit type."""


def grade_elements(check: Check, given: list[Array], got: Array, want: Array, gpu: bool) -> Graded:
    """Grade the results of an elementwise operator or a cast. All arrays are flat."""
    is_float = FORMATS[check.result].kind == "f"
    graded = _compared(got, want, check.result)
    grades, ulp = graded
    if check.op == "logaddexp":  # the sum cancels near zero, as it does in every implementation
        ulp[:] = np.minimum(ulp, np.abs(got - want) / FORMATS[check.result].epsilon)
    limit = limit_of(check.op, gpu) if is_float else None
    if limit is not None:
        grades[grades == Grade.NOT_EXACT] = Grade.UNEXPLAINED
        grades[(grades != Grade.EXACT) & (ulp <= limit)] = Grade.CLOSE
        grades[_breaks_special_case(check, given, got, want)] = Grade.SPECIAL_CASE
    other_zero = (got == 0) & (want == 0) & (grades != Grade.EXACT)
    if check.op in _EITHER_ZERO:
        grades[other_zero] = Grade.OTHER_ZERO
    else:
        grades[other_zero & (grades != Grade.CLOSE)] = Grade.SIGN_OF_ZERO
    if FORMATS[check.types[0]].kind == "f":
        _allow_flushing(check, given, got, want, grades, limit or 0)
    if check.op == "cast" and is_float:
        at = np.flatnonzero(grades == Grade.NOT_EXACT)
        convert = reference.cast(FORMATS[check.types[0]], FORMATS["f32"])
        twice = rounded(map(convert, given[0][at].tolist()), check.result)
        through_f32 = (numbers(twice, check.result) == got[at]) & (check.result != "f64")
        grades[at[through_f32]] = Grade.ROUNDED_TWICE
    if len(at := np.flatnonzero(grades == Grade.UNEXPLAINED)):
        is_rough = len(np.unique(given[0][(grades >= Grade.CLOSE) & ~(ulp < 2)])) > _FEW
        is_rough |= check.op in ("floor_divide", "remainder")  # one rounded quotient moves these
        form = FORMATS[check.result]
        working = form if is_rough and form.bits == 16 else FORMATS["f32"]
        explained = _rounding_explains(check, [x[at] for x in given], got[at], want[at], working)
        grades[at[explained]] = Grade.INACCURATE
    return graded


def grade_reduction(
    check: Check, given: list[Array], axis: int | None, got: Array, want: Array
) -> Graded:
    """Grade one call of a reduction. `got` and `want` have the shape of its result."""
    got, want = np.atleast_1d(got, want)
    grades, ulp = _compared(got, want, check.result)
    grades[got == want] = Grade.EXACT  # no standard gives the sign of a sum that is zero
    form = FORMATS[check.result]
    if form.kind != "f" or check.op in ("max", "min"):
        return Graded(grades, ulp)
    terms = given[0].shape[-1 if axis is None else axis]
    scale, is_whole = _scale(check, given, axis, want)
    scale = np.maximum(np.where(np.isfinite(scale), scale, 0), form.smallest_normal)
    ulp = np.abs(got - want) / (2 ** np.floor(np.log2(scale)) * form.epsilon)
    differs = grades != Grade.EXACT
    ulp[~differs] = 0
    grades[differs] = Grade.UNEXPLAINED
    worst_case = 2.0 * terms + _ROUNDINGS
    if form.bits == 64:  # it may be computed in f32
        worst_case = limit_of_terms(check.op, terms) * FORMATS["f32"].epsilon / form.epsilon
    elif form.bits == 32 and check.op == "matmul":  # or in TF32 or bf16
        worst_case = FORMATS["bf16"].epsilon / 2 / form.epsilon
    grades[differs & (ulp <= worst_case) & ~is_whole] = Grade.INACCURATE
    limit = np.where(is_whole, 4 if check.op == "mean" else 0, limit_of_terms(check.op, terms))
    grades[differs & (ulp <= limit)] = Grade.CLOSE
    grades[differs & (got == 0) & (np.abs(want) <= form.smallest_normal)] = Grade.FLUSHED
    grades[differs & ~np.isfinite(want)] = Grade.SPECIAL_CASE
    return Graded(grades, ulp)


def _scale(check: Check, given: list[Array], axis: int | None, want: Array) -> tuple[Array, Array]:
    """Return the size that errors are measured against, and where no step has to round.

    The terms of a sum may cancel, so its error is held against the sum of their sizes.
    """
    sizes = [np.abs(each) for each in given]
    fractions = [each % 1 != 0 for each in given]
    if check.op == "matmul":
        scale, whole = sizes[0] @ sizes[1], np.array(not any(map(np.any, fractions)))
    elif check.op == "cumulative_sum":
        scale, whole = sizes[0].cumsum(axis), ~fractions[0].any(axis, keepdims=True)
    elif check.op in ("sum", "mean", "prod", "cumulative_prod"):
        scale = np.abs(want) if "prod" in check.op else getattr(sizes[0], check.op)(axis)
        whole = ~fractions[0].any(axis, keepdims=check.op == "cumulative_prod")
    elif check.op == "softmax":
        scale, whole = np.abs(want), np.array(False)
    else:
        squares = (sizes[0] ** 2).mean(axis)
        scale, whole = squares if check.op == "var" else np.sqrt(squares), np.array(False)
    scale = np.reshape(scale, want.shape)
    return scale, whole & (scale <= 2 ** FORMATS[check.result].precision)


def _compared(got: Array, want: Array, type: str) -> Graded:
    if FORMATS[type].kind == "f":
        same = (got == want) & (np.signbit(got) == np.signbit(want))
        same |= np.isnan(got) & np.isnan(want)
        first, second = ranks(got, type), ranks(want, type)
        apart = np.abs(first.astype(float)) + np.abs(second)
        ulp = np.where((first < 0) == (second < 0), np.abs(first - second), apart)
        ulp = np.where(np.isnan(got) | np.isnan(want), np.nan, ulp)
    else:
        same = got == want
        ulp = np.maximum(np.abs(got.astype(float) - want), 1)
    return Graded(np.where(same, Grade.EXACT, Grade.NOT_EXACT), np.where(same, 0.0, ulp))


def _breaks_special_case(check: Check, given: list[Array], got: Array, want: Array) -> Array:
    """Return where the standard names the result, and the library gives another."""
    if check.op in _NO_SPECIAL_CASES:
        return np.zeros(len(got), bool)
    special = np.logical_or.reduce([(x == 0) | ~np.isfinite(x) for x in given])
    named = (want == 0) | np.isinf(want)
    at_one = np.abs(given[0]) == 1 if len(given) == 1 else False
    fixed = (special & (named | (np.abs(want) == 1))) | (at_one & named)
    differs = (got != want) | (np.signbit(got) != np.signbit(want))
    return np.asarray(np.where(np.isnan(want), ~np.isnan(got), fixed & differs))


def _allow_flushing(
    check: Check, given: list[Array], got: Array, want: Array, grades: Array, limit: int
) -> None:
    """Regrade the results that are right if some denormals, given or computed, are zero."""
    source, result = FORMATS[check.types[0]], FORMATS[check.result]
    smallest = result.smallest_normal if result.kind == "f" else 0
    suspect = grades > Grade.CLOSE
    if smallest:  # a step may be denormal where the result is just above that
        near = smallest * (4 if limit else 1)
        grades[suspect & (got == 0) & (want != 0) & (np.abs(want) <= near)] = Grade.FLUSHED
        if check.op == "nextafter":  # it then steps over all of them, or finds its operands equal
            skips = (np.abs(got) == smallest) | (got == given[1])
            grades[suspect & skips & (np.abs(want) <= smallest)] = Grade.FLUSHED
    denormal = [(x != 0) & (np.abs(x) < source.smallest_normal) for x in given]
    at = np.flatnonzero(suspect & np.logical_or.reduce(denormal))
    if check.op == "cast":
        function = reference.cast(source, result)
    else:
        function = reference.elementwise(check.op, source)
    for signs in product((None, 1, 0), repeat=len(given)) if len(at) else ():
        flushed = [
            x[at] if sign is None else np.where(tiny[at], x[at] * 0 if sign else 0, x[at])
            for x, tiny, sign in zip(given, denormal, signs, strict=True)
        ]
        others = list(map(function, *(x.tolist() for x in flushed)))
        other = np.array([np.nan if each is None else each for each in others], float)
        fits = _compared(got[at].astype(float), other, check.result).ulp <= limit
        fits |= np.array([each is None for each in others])
        if any(sign is not None for sign in signs):
            fits |= (got[at] == 0) & (np.abs(other) <= smallest)
            grades[at[fits & ((other != want[at]) | (got[at] != other))]] = Grade.FLUSHED
    has_steps = limit_of(check.op, on_gpu=False) is not None or check.op == "nextafter"
    if has_steps and (grades[at] == Grade.FLUSHED).sum() > max(1, len(at) / 2):
        grades[at] = Grade.FLUSHED  # one step may then see a denormal, and another a zero


def _coarse(form: Format, working: Format) -> float:
    """Return a relative error that a step in the next narrower type can cause."""
    return max(_ROUNDINGS * working.epsilon, {64: 2.0**-16, 32: 2.0**-10, 16: 2.0**-8}[form.bits])


def _rounding_explains(
    check: Check, given: list[Array], got: Array, want: Array, working: Format
) -> Array:
    """Return which errors a sound formula could make, by rounding its steps to `working`."""
    form = FORMATS[check.result]
    noise, x = _ROUNDINGS * working.epsilon, given[0]
    want = np.clip(want, -form.max, form.max)  # a result may fall just short of overflowing
    error = np.abs(got - want)
    largest = np.maximum.reduce([np.abs(each) for each in given])
    smallest = np.minimum.reduce([np.abs(each) for each in given])
    explained = error <= _coarse(form, working) * np.abs(want) + noise
    explained |= np.isinf(got) & (want / np.sign(got) > working.max / 4)
    if check.op in ("sin", "cos"):  # reducing the argument loses its last digits
        explained |= (error <= noise * np.abs(x)) & (np.abs(got) <= 1 + noise)
    elif check.op == "tan":
        explained |= error <= noise * (np.abs(x) + 1) * (1 + np.abs(got * want))
    elif check.op == "asinh":  # x + sqrt(x*x + 1) cancels
        explained |= (x < 0) & ((error <= noise * x * x) | (noise * x * x >= 1))
    elif check.op == "remainder":  # x - floor(x/y) * y
        near_end = np.minimum(np.abs(want), np.abs(given[1] - want)) <= noise * np.abs(x)
        explained |= (error <= noise * np.abs(x)) | near_end
    if check.op in _SQUARING:
        extreme = (largest > working.max**0.5) | (smallest < working.smallest_normal**0.5)
        lost = np.isinf(got) | (got == 0) | (np.isnan(got) & (len(given) == 2))
        explained |= extreme & lost & np.isfinite(largest) & (smallest > 0)
    if check.op in _EXPONENTIAL:
        explained |= np.isinf(got) & (largest > np.log(working.max) / 2) & np.isfinite(largest)
    at = np.flatnonzero(~explained & np.isfinite(largest))
    if len(at):
        explained[at] = _right_nearby(check, [each[at] for each in given], got[at], working)
    return np.asarray(explained)


def _right_nearby(check: Check, given: list[Array], got: Array, working: Format) -> Array:
    """Return which results are right for operands that a few roundings have moved."""
    function = reference.elementwise(check.op, FORMATS["f32"])
    noise = _ROUNDINGS * working.epsilon
    nearby = [given, [numbers(rounded(each, working.name), working.name) for each in given]]
    for moved, factor in product(range(len(given)), (1 - noise, 1 + noise)):
        nearby.append([x * factor if n == moved else x for n, x in enumerate(given)])
    results = np.array([list(map(function, *(x.tolist() for x in it))) for it in nearby], float)
    results = np.where(np.abs(results) > working.max, results * np.inf, results)
    slack = (
        _coarse(FORMATS[check.result], working) * np.abs(np.nan_to_num(got, posinf=0, neginf=0))
        + noise
    )
    inside = (np.fmin.reduce(results) - slack <= got) & (got <= np.fmax.reduce(results) + slack)
    return np.asarray(inside | (np.isnan(got) & np.isnan(results[1])))
