"""Delta debugging over any set: packages, flags, hunks or statements. It is pure."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from compatlab.search.oracle import BUG, PASS, SKIP, Seen

_State = TypeVar("_State", bound=Hashable)
_Part = TypeVar("_Part")


class Isolated(NamedTuple, Generic[_State]):
    """A passing and a failing state, between which no mix passes or fails alike."""

    passing: _State
    failing: _State
    is_obscured: bool
    """Some mix of the two fails in another way."""


def isolate(
    passing: _State,
    failing: _State,
    *,
    differences: Callable[[_State, _State], Sequence[_Part]],
    mix: Callable[[_State, _State, Sequence[_Part]], _State | None],
    test: Callable[[_State], Seen],
    try_first: Sequence[_Part] = (),
) -> Isolated[_State]:
    """Move a passing and a failing state towards each other, as far as they go.

    `differences` lists the parts in which two states differ, the likeliest cause first.
    `mix(base, other, parts)` is `base` with those parts of `other`, or None if that cannot be.
    It may move further parts. The parts of `try_first` are taken out of the failing state first.
    """
    failure = test(failing)

    def mixes() -> Iterator[_State]:
        apart, offered = differences(passing, failing), {passing, failing}
        swaps = [((failing, passing), try_first)] if try_first else []
        size = len(apart)
        while size > 1:
            size = -(-size // 2)
            chunks = [apart[start : start + size] for start in range(0, len(apart), size)]
            swaps += itertools.product([(passing, failing), (failing, passing)], chunks)
        for (base, other), parts in swaps:
            mixed = mix(base, other, parts)
            if mixed is not None and mixed not in offered:
                offered.add(mixed)
                if all(len(differences(mixed, end)) < len(apart) for end in (passing, failing)):
                    yield mixed

    while True:
        is_obscured = False
        for mixed in mixes():
            seen = test(mixed)
            if seen in (PASS, failure):
                passing, failing = (mixed, failing) if seen == PASS else (passing, mixed)
                try_first = ()
                break
            is_obscured |= seen != SKIP
        else:
            return Isolated(passing, failing, is_obscured)


def minimise(parts: Sequence[_Part], holds: Callable[[list[_Part]], bool]) -> list[_Part]:
    """Return some of the parts, in order, for which `holds` is true and none can be dropped.

    It must be true of them all. For k parts that are needed among n, it is asked about k log n
    times, and never twice of the same ones.
    """
    everything = frozenset(range(len(parts)))
    known = {everything: BUG}

    def test(chosen: frozenset[int]) -> Seen:
        if chosen not in known:
            known[chosen] = BUG if holds([parts[index] for index in sorted(chosen)]) else PASS
        return known[chosen]

    needed, failing = frozenset[int](), everything
    while test(needed) != BUG:
        passing, failing, _ = isolate(
            needed,
            failing,
            differences=lambda first, second: sorted(first ^ second),
            mix=lambda base, _, indices: base.symmetric_difference(indices),
            test=test,
        )
        needed |= failing - passing
    while smaller := [needed - {each} for each in sorted(needed) if test(needed - {each}) == BUG]:
        needed = smaller[0]
    return [parts[index] for index in sorted(needed)]
