"""Narrows a variable that holds flags, such as CFLAGS, to the flags that decide."""

import re
from collections.abc import Collection, Sequence

from compatlab import axes
from compatlab.search.minimise import minimise
from compatlab.search.oracle import PASS
from compatlab.search.why.experiments import ABSENT, Setup, Trail
from compatlab.search.why.isolate import Culprit, Proof

_WORD = re.compile(r"""(?:[^\s'"]|'[^']*'|"[^"]*")+""")


def flags_in(value: str) -> list[str]:
    """Split a value into flags, each with its arguments: `-C opt-level=3` is one."""
    flags: list[str] = []
    for word in _WORD.findall(value) if value.lstrip().startswith("-") else ():
        if word.startswith("-") and flags[-1:] not in (["-Xlinker"], ["-Xclang"], ["-mllvm"]):
            flags.append(word)
        else:
            flags[-1] += f" {word}"
    return flags


def narrow_flags(proof: Proof, trail: Trail) -> None:
    """Narrow each culprit of a proof that is a list of flags. The proof then holds for those."""
    for place, culprit in enumerate(proof.culprits):
        axis, *others = culprit.axes
        has_several = any(flags_in(side[axis])[1:] for side in (culprit.passing, culprit.failing))
        if not others and axes.of(axis).kind == "script" and has_several:
            trail.purpose = "narrowing flags"
            proof.culprits[place] = _narrowed(proof, trail, culprit, axis) or culprit


def _narrowed(proof: Proof, trail: Trail, culprit: Culprit, axis: str) -> Culprit | None:
    given, others = flags_in(culprit.failing[axis]), flags_in(culprit.passing[axis])
    lacking = [each for each in others if each not in given]

    def having(base: Setup | None, flags: Collection[str]) -> Setup | None:
        """`base` with the passing flags, but for these, which are as in the failing value."""
        kept = [each for each in lacking if each not in flags]
        kept += [each for each in given if each in others or each in flags]
        return base and trail.change(base, {axis: " ".join(kept) or ABSENT})

    def breaks(flags: Sequence[str]) -> bool:
        return trail.test(having(culprit.failing, flags)) == culprit.failure

    guilty: list[str] = []
    rest = [each for each in dict.fromkeys(given) if each not in others] + lacking
    while breaks(rest):  # another flag may do the same by itself
        if not (found := minimise(rest, breaks)):
            return None  # their order is what decides
        guilty += found
        rest = [each for each in rest if each not in found]
    passing, broken = having(culprit.failing, rest), having(proof.broken, guilty)
    repaired = having(proof.repaired, rest)
    if not (guilty and passing and broken and repaired):
        return None
    holds = trail.test(passing) == trail.test(repaired) == PASS and trail.test(broken).fails
    if not (holds and trail.samples.confirm([(proof.good, broken), (repaired, proof.bad)])):
        return None
    proof.broken, proof.repaired = broken, repaired
    sides = ((it, ABSENT) if it in lacking else (ABSENT, it) for it in guilty)
    return culprit._replace(passing=passing, flags=tuple(sides))
