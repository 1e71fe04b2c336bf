"""Turns what a library answered to the calls of one check into that check's record."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from compatlab.model.operators import Accuracy, OpCheck
from compatlab.operators.arrays import Array, numbers, operand_text, rounded, storage, text_of
from compatlab.operators.calls import Call
from compatlab.operators.grading import Grade, Graded, grade_elements, grade_reduction
from compatlab.operators.plots import plot_of
from compatlab.operators.table import FLOATS, Check, limit_of
from refrt.reference import FORMATS

_SHOWN = 9
"""The elements of a row that are written out."""
_EXAMPLES = 4
_SHARES = (
    (0, "none"),
    (0.001, "very few"),
    (0.01, "few"),
    (0.1, "some"),
    (0.5, "many"),
    (1, "most"),
)
_FAR = 16
"""An error of more ULP than this is far off."""
_MEANINGS = {
    Grade.CLOSE: (Accuracy.CLOSE, ""),
    Grade.ROUNDED_TWICE: (Accuracy.INACCURATE, "it rounds twice, first to f32"),
    Grade.INACCURATE: (Accuracy.INACCURATE, "beyond the limit, but rounding can explain it"),
    Grade.SIGN_OF_ZERO: (Accuracy.WRONG, "a zero has the other sign than IEEE 754 gives it"),
    Grade.SPECIAL_CASE: (Accuracy.WRONG, "it breaks a special case of IEEE 754 or the array API"),
    Grade.NOT_EXACT: (Accuracy.WRONG, "IEEE 754 or the array API allows only one result"),
    Grade.UNEXPLAINED: (Accuracy.WRONG, "no rounding explains the error"),
}
_LEFT_OPEN = {Grade.FLUSHED: "denormals count as zero", Grade.OTHER_ZERO: "a zero's sign differs"}


class Answer(Struct, frozen=True):
    """What came of one call: its values, or an exception."""

    type: str = ""
    shape: tuple[int, ...] | None = None
    data: bytes = b""
    widened: bool = False
    """Whether `type` only carries the values, since the adapter cannot tell the result's own."""
    error: str = ""
    """The exception, in one line."""
    report: str = ""
    """Its traceback, and what the library printed."""
    refused: bool = False
    """Whether the exception says that the library does not offer this."""


class Rules(NamedTuple):
    on_gpu: bool
    follows_standard: bool
    """Whether the library claims the array API, which also fixes a result's type and shape."""


class _Elements(NamedTuple):
    """The results of all calls, end to end."""

    given: list[Array]
    """Empty for a reduction."""
    got: Array
    want: Array
    call: Array
    element: Array


def blank(check: Check, status: Accuracy, reason: str = "") -> OpCheck:
    """Return the record of a check that has no values to show."""
    return OpCheck(
        op=check.op,
        types=check.types,
        status=status,
        max_ulp=None,
        input=None,
        got=None,
        want=None,
        reason=reason,
    )


def stopped_at(check: Check, calls: Sequence[Call], number: int, reason: str) -> OpCheck:
    """Return the record of a check in which a call raised, crashed or hung."""
    record = blank(check, Accuracy.ERROR, reason)
    call = calls[number]
    text, place = input_text(check, call, 0), _place(call, 0)
    return replace(record, input=text, call=number, element=0, place=place)


def judged(
    check: Check, calls: Sequence[Call], answers: Mapping[int, Answer], rules: Rules
) -> OpCheck:
    """Return a check's record. `answers` has one for each call that was made."""
    decided = {n: answer for n, answer in answers.items() if calls[n].want is not None}
    if raised := [n for n, answer in decided.items() if answer.error]:
        if raised[0] == 0 and all(decided[n].refused for n in raised):
            return blank(check, Accuracy.UNSUPPORTED, decided[raised[0]].error)
        smallest = min(raised, key=lambda n: calls[n].operands[0].size)
        record = stopped_at(check, calls, smallest, decided[smallest].error)
        return replace(record, place="") if len(raised) == len(decided) else record
    for number, answer in decided.items():
        if misfit := _misfit(check, calls[number], answer, rules):
            record = stopped_at(check, calls, number, "the result has another type or shape")
            return replace(record, status=Accuracy.WRONG, got=misfit[0], want=misfit[1], place="")
    with np.errstate(all="ignore"):
        record = _of_values(check, calls, decided, rules)
        left_open = [
            text
            for number in answers.keys() - decided.keys()
            for text in _left_open(check, calls[number], answers[number])
        ]
    return replace(record, open=(*record.open, *left_open))


def _misfit(check: Check, call: Call, answer: Answer, rules: Rules) -> tuple[str, str] | None:
    assert call.want is not None
    count = len(answer.data) // storage(answer.type).itemsize
    if count != call.want.size:
        return f"{count} elements", f"{call.want.size} elements"
    if rules.follows_standard and answer.shape not in (None, call.want.shape):
        return f"the shape {answer.shape}", f"the shape {call.want.shape}"
    widens = check.operator.group == "reductions" and check.result not in (*FLOATS, "bool")
    is_fixed = rules.follows_standard and not answer.widened and "bf16" not in check.types
    if is_fixed and answer.type != check.result:
        is_integer = FORMATS[answer.type].kind in "iu"
        return None if widens and is_integer else (answer.type, check.result)
    return None


def _values(check: Check, answer: Answer) -> Array:
    """Return what came back. A library may give a wider float, except from a cast."""
    got = numbers(np.frombuffer(answer.data, storage(answer.type)), answer.type)
    if check.result in FLOATS and answer.type != check.result:
        if check.op == "cast" or check.result == "f64":
            return got.astype(float)
        return numbers(rounded(got, check.result), check.result)
    return got


def _given(check: Check, call: Call) -> list[Array]:
    return [numbers(*each) for each in zip(call.operands, check.operand_types, strict=True)]


def _of_values(
    check: Check, calls: Sequence[Call], answers: Mapping[int, Answer], rules: Rules
) -> OpCheck:
    got = {number: _values(check, answer) for number, answer in answers.items()}
    want = {n: numbers(it, check.result) for n in got if (it := calls[n].want) is not None}
    elements = _Elements(
        [],
        np.concatenate([*got.values()]),
        np.concatenate([each.ravel() for each in want.values()]),
        np.repeat([*got], [len(each) for each in got.values()]),
        np.concatenate([np.arange(len(each)) for each in got.values()]),
    )
    if check.operator.group == "reductions":
        parts = [
            grade_reduction(
                check, _given(check, calls[n]), calls[n].axis, got[n].reshape(it.shape), it
            )
            for n, it in want.items()
        ]
        graded = Graded(*(np.concatenate(it, axis=None) for it in zip(*parts, strict=True)))
    else:
        spread = (np.broadcast_arrays(*_given(check, calls[n])) for n in got)
        given = [np.concatenate(each, axis=None) for each in zip(*spread, strict=True)]
        elements = elements._replace(given=given)
        graded = grade_elements(check, given, elements.got, elements.want, rules.on_gpu)
    return _summary(check, calls, elements, graded)


def _summary(check: Check, calls: Sequence[Call], elements: _Elements, graded: Graded) -> OpCheck:
    grades, ulp = graded
    left_open = tuple(text for grade, text in _LEFT_OPEN.items() if (grades == grade).any())
    worst = Grade(grades.max())
    if worst < Grade.CLOSE:
        return replace(blank(check, Accuracy.EXACT), max_ulp=0, open=left_open)
    ulp = np.where(grades < Grade.CLOSE, 0, ulp)
    status, reason = _MEANINGS[worst]
    largest = float(ulp[np.isfinite(ulp)].max(initial=0))
    candidates = grades == worst
    if worst is Grade.CLOSE:
        candidates &= ulp == largest
    at = _simplest(check, calls, elements, np.flatnonzero(candidates))
    same_input = np.logical_and.reduce([_bits(x) == _bits(x)[at] for x in elements.given])
    positional = bool(elements.given) and bool((grades[same_input] == Grade.EXACT).any())
    if positional:
        at = int(_by_effort(calls, elements, np.flatnonzero(candidates))[0])
    number, element = int(elements.call[at]), int(elements.element[at])
    is_curve = len(elements.given) == 1 and limit_of(check.op, on_gpu=True) is not None
    return OpCheck(
        op=check.op,
        types=check.types,
        status=status,
        max_ulp=int(largest) if largest.is_integer() and largest < 1e6 else float(f"{largest:.3g}"),
        input=input_text(check, calls[number], element),
        got=text_of(elements.got[at].item(), check.result),
        want=text_of(elements.want[at].item(), check.result),
        reason=reason,
        extent=_extent(grades, ulp) if status is Accuracy.WRONG else "",
        open=left_open,
        plot=plot_of(elements.given[0], ulp) if is_curve else "",
        call=number,
        element=element,
        place=_place(calls[number], element) if positional else "",
    )


def _extent(grades: Array, ulp: Array) -> str:
    """Return in words how many results are wrong, and how many of them far off."""

    def share(chosen: Array) -> str:
        return next(word for most, word in _SHARES if chosen.mean() <= most)

    wrong = grades >= Grade.SIGN_OF_ZERO
    return f"{share(wrong)} wrong, {share(wrong & ~(ulp <= _FAR))} far off"


def _bits(values: Array) -> Array:
    return values.view(f"u{values.itemsize}")


def _place(call: Call, element: int) -> str:
    layout = {"": "", "step": " strided", "transpose": " transposed"}[call.view]
    return f"element {element} of {call.operands[0].size}{layout}"


def _by_effort(calls: Sequence[Call], elements: _Elements, among: Array) -> Array:
    """Return some elements with those of the smallest and plainest calls first."""
    effort = np.array([call.operands[0].size + 300 * bool(call.view) for call in calls])
    return np.asarray(among[np.argsort(effort[elements.call[among]], kind="stable")])


def _simplest(check: Check, calls: Sequence[Call], elements: _Elements, among: Array) -> int:
    """Return the element with the plainest operands, in the plainest call."""
    among = _by_effort(calls, elements, among)
    if not elements.given:
        return int(among[0])
    cost = sum(_complexity(x[among].astype(float)) for x in elements.given)
    shortlist = among[np.argsort(cost, kind="stable")[:40]]

    def length(at: int) -> int:
        pairs = zip(elements.given, check.operand_types, strict=True)
        return sum(len(text_of(x[at].item(), type)) for x, type in pairs)

    return int(min(shortlist, key=length))


def _complexity(x: Array) -> Array:
    """Return roughly how hard each number is to read: its digits, and how far it lies from 1."""
    exponent = np.nan_to_num(np.floor(np.log10(np.abs(x))), posinf=0, neginf=0)
    leading = np.nan_to_num(np.abs(x) / 10**exponent, posinf=0)
    digits = sum(np.abs(leading - np.round(leading, n)) > 1e-6 for n in range(6))
    return np.asarray(3 * digits + np.log2(1 + np.abs(exponent)) + np.signbit(x) / 2)


def input_text(check: Check, call: Call, element: int) -> str:
    """Return the operands that one element of a call's result comes from."""
    given, type = _given(check, call), check.types[0]
    if check.operator.group != "reductions":
        pairs = zip(np.broadcast_arrays(*given), check.operand_types, strict=True)
        return ", ".join(operand_text(x.flat[element].item(), its) for x, its in pairs)
    return ", ".join(_row_text(row, type) for row in rows_of(check, call, element))


def rows_of(check: Check, call: Call, element: int) -> list[Array]:
    """Return the row, or the row and the column, that an element of a reduction comes from."""
    assert call.want is not None
    first, *others = _given(check, call)
    place = np.unravel_index(element, call.want.shape)
    if others:
        return [first[place[0]], others[0][:, place[1]]]
    if first.ndim == 1:
        return [first]
    return [first[:, place[-1]] if call.axis == 0 else first[place[0]]]


def _row_text(row: Array, type: str) -> str:
    if len(row) <= _SHOWN:
        return f"[{', '.join(text_of(x, type) for x in row.tolist())}]"
    special = [at for at in np.flatnonzero(~np.isfinite(row))[:1] if 3 <= at < len(row) - 3]
    parts = [row[:3], *(row[at : at + 1] for at in special), row[-3:]]
    texts = (", ".join(text_of(x, type) for x in part.tolist()) for part in parts)
    return f"[{', …, '.join(texts)}] ({len(row)} elements)"


def _left_open(check: Check, call: Call, answer: Answer) -> Iterator[str]:
    """Yield examples of what the library does where the standards do not say."""
    if answer.error:
        yield f"it raises {answer.error.partition(':')[0]} where the result is left open"
        return
    got = _values(check, answer)
    if len(got) != call.operands[0].size:
        return
    given = [x.astype(float) for x in _given(check, call)]
    kinds = sum(np.isnan(x) * 4 + np.isinf(x) * 2 + (x < 0) for x in given[:1]) + 8 * (
        given[-1] < 0
    )
    order = np.argsort(sum(map(_complexity, given)), kind="stable")
    _, firsts = np.unique(np.asarray(kinds)[order], return_index=True)
    for at in order[firsts][::-1][: _EXAMPLES + 1]:
        yield f"{input_text(check, call, int(at))} gives {text_of(got[at].item(), check.result)}"
