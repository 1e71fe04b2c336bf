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
        if not others and axes.of(axis).kind == "script" and flags_in(culprit.failing[axis])[1:]:
            trail.purpose = "narrowing flags"
            proof.culprits[place] = _narrowed(proof, trail, culprit, axis) or culprit


def _narrowed(proof: Proof, trail: Trail, culprit: Culprit, axis: str) -> Culprit | None:
    given, shared = flags_in(culprit.failing[axis]), flags_in(culprit.passing[axis])

    def having(base: Setup | None, flags: Collection[str]) -> Setup | None:
        kept = " ".join(each for each in given if each in shared or each in flags)
        return base and trail.change(base, {axis: kept or ABSENT})

    def breaks(flags: Sequence[str]) -> bool:
        return trail.test(having(culprit.failing, flags)) == culprit.failure

    guilty: list[str] = []
    rest = [each for each in dict.fromkeys(given) if each not in shared]
    while breaks(rest):  # another flag may do the same by itself
        if not (found := minimise(rest, breaks)):
            return None  # a flag that only the passing value has is what decides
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
    return culprit._replace(passing=passing, flags=tuple(guilty))
