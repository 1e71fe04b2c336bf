"""Mathematical functions in decimal arithmetic, for results that f64 is too narrow to compute."""

from __future__ import annotations

from decimal import Context, Decimal, getcontext, localcontext
from functools import cache
from itertools import count
from typing import Callable

__all__ = ["FUNCTIONS", "evaluate"]

_DIGITS = 50
_ONE = Decimal(1)


def evaluate(name: str, *arguments: float) -> Decimal:
    """Return a function of finite, non-zero arguments within its domain, to about 40 digits."""
    exact = [Decimal(each) for each in arguments]
    # Adding a tiny number to 1, or reducing a huge one by pi, costs a digit per power of ten.
    lost = abs(exact[0].adjusted()) if name in _CANCELLING else 0
    with localcontext(Context(prec=_DIGITS + lost, Emin=-(10**15), Emax=10**15)):
        return FUNCTIONS[name](*exact)


def _series(first: Decimal, ratio: Callable[[int], Decimal]) -> Decimal:
    """Sum the terms that follow from multiplying by `ratio(1)`, `ratio(2)` and so on."""
    total = term = first
    for n in count(1):
        term *= ratio(n)
        if total + term == total:
            break
        total += term
    return total


def _atan(x: Decimal) -> Decimal:
    if abs(x) > Decimal("0.1"):
        return 2 * _atan(x / (1 + (1 + x * x).sqrt()))
    return _series(x, lambda n: -x * x * (2 * n - 1) / (2 * n + 1))


@cache
def _pi() -> Decimal:
    with localcontext(Context(prec=_DIGITS + 330)):
        return 4 * _atan(_ONE)


def _atan2(y: Decimal, x: Decimal) -> Decimal:
    return _atan(y / x) + (_pi().copy_sign(y) if x < 0 else 0)


def _sin(x: Decimal) -> Decimal:
    x = x.remainder_near(2 * _pi())
    getcontext().prec = _DIGITS
    return _series(+x, lambda n: -x * x / (2 * n * (2 * n + 1)))


def _cos(x: Decimal) -> Decimal:
    with localcontext():
        return _sin(x + _pi() / 2)


def _erf(x: Decimal) -> Decimal:
    if abs(x) > 10:
        return _ONE.copy_sign(x)
    return _series(x, lambda n: 2 * x * x / (2 * n + 1)) * 2 / _pi().sqrt() * (-x * x).exp()


def _tanh(x: Decimal) -> Decimal:
    small = (-2 * abs(x)).exp()
    return ((1 - small) / (1 + small)).copy_sign(x)


def _logaddexp(x: Decimal, y: Decimal) -> Decimal:
    small = (-abs(x - y)).exp()
    return max(x, y) + (small if small < Decimal("1e-25") else (1 + small).ln())


FUNCTIONS: dict[str, Callable[..., Decimal]] = {
    "exp": lambda x: x.exp(),
    "exp2": lambda x: 2**x,
    "expm1": lambda x: x.exp() - 1,
    "log": lambda x: x.ln(),
    "log2": lambda x: x.ln() / Decimal(2).ln(),
    "log10": lambda x: x.log10(),
    "log1p": lambda x: (1 + x).ln(),
    "rsqrt": lambda x: 1 / x.sqrt(),
    "sin": _sin,
    "cos": _cos,
    "tan": lambda x: 1 / _cos(x) * _sin(x),
    "asin": lambda x: 2 * _atan(x / (1 + (1 - x * x).sqrt())),
    "acos": lambda x: _pi() - 2 * _atan(((1 + x) / (1 - x)).sqrt()),
    "atan": _atan,
    "sinh": lambda x: (x.exp() - (-x).exp()) / 2,
    "cosh": lambda x: (x.exp() + (-x).exp()) / 2,
    "tanh": _tanh,
    "asinh": lambda x: (abs(x) + (x * x + 1).sqrt()).ln().copy_sign(x),
    "acosh": lambda x: (x + (x * x - 1).sqrt()).ln(),
    "atanh": lambda x: ((1 + x) / (1 - x)).ln() / 2,
    "erf": _erf,
    "sigmoid": lambda x: 1 / (1 + (-x).exp()),
    "pow": lambda x, y: (+x) ** y,
    "atan2": _atan2,
    "hypot": lambda x, y: (x * x + y * y).sqrt(),
    "logaddexp": _logaddexp,
}
_CANCELLING = {"expm1", "log1p", "sin", "cos", "tan", "sinh", "tanh", "asinh", "atanh"}
