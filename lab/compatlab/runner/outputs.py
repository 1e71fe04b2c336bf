"""Sorts the cells of a run into groups by what they print, running them again as it takes.

Only repeats tell a difference between two cells from noise that each of them would show.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from compatlab.analyse.rules.chance import CHANCE, chance
from compatlab.judge import Judged
from compatlab.judge.output import (
    Comparison,
    Likeness,
    Output,
    compare,
    group_outputs,
    label_of,
    read_output,
)
from compatlab.judge.output.comparison import STEADY_RUNS
from compatlab.judge.printed import printed_in_all_runs, ran_to_its_end, tolerance_of
from compatlab.model.case import Case
from compatlab.model.cell import Cell, make_cell
from compatlab.model.result import OutputDifference, Result
from compatlab.runner.confirm import BUDGET, MOST_ATTEMPTS, combine

RunCells = Callable[[Sequence[Cell]], Sequence[Judged]]

_CHANCE_IF_NOISY = 0.0002
"""Among many noisy cells some look steady by luck, so a difference must meet a higher bar."""
_MOST_PAIRED = 6
"""So many groups are each tested against one another, and the rest only against the first."""
_MOST_LINES = 10
_LONGEST_LINE = 2000
_CROWDED = "a repeat failed, but not when it ran again alone; -j 1 --repeat 20 shows if it is flaky"


class Grouping:
    """Groups the cells of one subject whose script ran to its end."""

    def __init__(
        self, results: Sequence[Result], log: Callable[[str], str | None], run: RunCells, case: Case
    ) -> None:
        self._stored = {each.cell: each for each in results if ran_to_its_end(each)}
        self._results = dict(self._stored)
        self._runs = {cell: [printed_in_all_runs(each, log)] for cell, each in self._stored.items()}
        self._run, self._case = run, case
        self._tolerance = tolerance_of(case.subjects[results[0].subject])
        self._read: dict[tuple[str, int], Output] = {}
        self._compared: dict[tuple[str, int, str, int], Comparison] = {}
        self._logs: dict[str, str] = {}
        self._stopped: set[str] = set()
        """Cells that could not run again."""
        self._seconds_left = BUDGET

    def settle(self, least_runs: int = 1) -> None:
        """Run cells again until the groups are beyond chance, or the time for that is spent."""
        free = max(least_runs, 2)  # whatever it costs, since one run shows no noise at all
        while self._affordable(wanted := self._runs_wanted(least_runs), free):
            while cells := self._affordable(wanted, free):
                self._repeat(cells)

    def outputs(self) -> dict[str, Output]:
        """Return what each cell prints, as far as its runs have shown."""
        return {cell: self._output(cell) for cell in self._runs}

    def revised(self) -> Iterator[Judged]:
        """Yield the records, with their groups, that supersede the stored ones."""
        results = dict(self._results)
        groups = self._final_groups()
        for number, cells in enumerate(groups):
            sure = bool(number) and self._stands_out(cells[0], groups[0][0])
            for cell in cells:
                results[cell] = replace(
                    results[cell],
                    output_group=label_of(number),
                    output_difference=self._difference(groups[0][0], cell, sure),
                    output_varies=tuple(map(_cut, self._output(cell).varying[:_MOST_LINES])),
                )
        for cell, result in results.items():
            logs = {s.log: self._logs[s.log] for s in result.runs if s.log in self._logs}
            now, before = datetime.now(UTC), self._stored[cell].finished
            yield Judged(replace(result, finished=now, replaces=before), logs)

    def _output(self, cell: str) -> Output:
        key = cell, len(self._runs[cell])
        if key not in self._read:
            self._read[key] = read_output(*self._runs[cell])
        return self._read[key]

    def _compare(self, first: str, second: str) -> Comparison:
        key = first, len(self._runs[first]), second, len(self._runs[second])
        if key not in self._compared:
            outputs = self._output(first), self._output(second)
            self._compared[key] = compare(*outputs, self._tolerance)
        return self._compared[key]

    def _groups(self) -> list[list[str]]:
        """Return the cells of each group, the most often run first.

        The first group is the likeliest to be right: as expected, steady, and the commonest.
        """
        outputs = self.outputs()
        groups: dict[str, list[str]] = {}
        for cell, label in group_outputs(outputs, self._tolerance).items():
            groups.setdefault(label, []).append(cell)

        def rank(cells: list[str]) -> tuple[bool, int]:
            return self._results[cells[0]].failures > 0, -len(cells)

        ranked = [
            sorted(cells, key=lambda cell: -len(self._runs[cell]))
            for cells in sorted(groups.values(), key=rank)
        ]
        if ranked[1:] and rank(ranked[0])[0] == rank(ranked[1])[0]:
            first, second = ranked[0][0], ranked[1][0]
            varies_more = len(outputs[first].varying) > len(outputs[second].varying)
            if varies_more and not self._compare(first, second).is_steady:
                ranked[:2] = ranked[1::-1]
        return ranked

    def _final_groups(self) -> list[list[str]]:
        """Return the groups, with those joined that many runs could not tell apart."""
        groups = self._groups()
        for first, second in _pairs(groups):
            if first and second:
                pair = first[0], second[0]
                if self._fewest_runs(pair) >= MOST_ATTEMPTS and not self._stands_out(*pair):
                    first.extend(second)
                    second.clear()
        return [cells for cells in groups if cells]

    def _fewest_runs(self, cells: Sequence[str]) -> int:
        return min(len(self._runs[cell]) for cell in cells)

    def _runs_wanted(self, least: int) -> dict[str, int]:
        """Return how often each cell should have run before the groups are looked at again."""
        groups = self._groups()
        wanted = dict.fromkeys(self._runs, least)

        def want(runs: int, *cells: str) -> None:
            wanted.update({cell: max(wanted[cell], runs) for cell in cells})

        for cells in groups:
            for cell in cells:
                for other in {groups[0][0], cells[0]} - {cell}:
                    want(self._compare(other, cell).runs_wanted, cell, other)
        # First those runs, since a group may only lack the marks of its noise.
        if not self._affordable(wanted, 2):
            for first, second in _pairs(groups):
                pair = first[0], second[0]
                if not self._stands_out(*pair):
                    want(_next_test(self._fewest_runs(pair)), *pair)
        return wanted

    def _affordable(self, wanted: Mapping[str, int], free: int) -> list[str]:
        return [
            cell
            for cell in self._short_of(wanted)
            if len(self._runs[cell]) < free or self._cost(cell) <= self._seconds_left
        ]

    def _short_of(self, wanted: Mapping[str, int]) -> list[str]:
        short = (cell for cell, runs in wanted.items() if len(self._runs[cell]) < runs)
        return [cell for cell in short if cell not in self._stopped]

    def _cost(self, cell: str) -> float:
        return self._runs[cell][0].seconds / max(self._stored[cell].attempts, 1)

    def _stands_out(self, first: str, second: str) -> bool:
        """Whether so many runs of one cell are unlike the other cell's that it is no chance."""
        runs = len(self._runs[first]), len(self._runs[second])
        noisy = any(each.varying or each.occasional for each in self.outputs().values())
        limit = _CHANCE_IF_NOISY if noisy else CHANCE
        if chance(max(runs), max(runs), min(runs)) > limit:
            return False
        return self._compare(first, second).is_steady or (
            chance(self._unlike(first, second), *runs) <= limit
            or chance(self._unlike(second, first), *runs[::-1]) <= limit
        )

    def _unlike(self, cell: str, other: str) -> int:
        """Count the runs of a cell that would add to the noise of another cell."""
        distinct = [*{run.text: run for run in self._runs[other]}.values()]
        known = (distinct * STEADY_RUNS)[: min(max(STEADY_RUNS, len(distinct)), 2 * STEADY_RUNS)]
        usual = read_output(*known)
        unlike = {
            text: not compare(usual, read_output(*known, run), self._tolerance).agrees
            for text, run in {run.text: run for run in self._runs[cell]}.items()
        }
        return sum(unlike[run.text] for run in self._runs[cell])

    def _repeat(self, cells: Sequence[str]) -> None:
        stored = [self._stored[cell] for cell in cells]
        planned = [make_cell(each.case, each.subject, each.axes) for each in stored]
        for cell, beside_others in zip(planned, self._run(planned), strict=True):
            before, judged = self._results[cell.id], beside_others
            if not ran_to_its_end(judged.result) and len(planned) > 1:
                (judged,) = self._run([cell])
                if ran_to_its_end(judged.result):
                    before = replace(before, notes=(*before.notes, _CROWDED))
            again, logs = judged
            self._seconds_left -= again.seconds
            if not again.runs or again.inputs != before.inputs:
                self._stopped.add(cell.id)
                continue
            self._logs |= logs
            self._results[cell.id] = combine(before, again, self._case)
            if ran_to_its_end(again):
                self._runs[cell.id].append(printed_in_all_runs(again, logs.get))
            else:
                self._stopped.add(cell.id)

    def _difference(self, first: str, cell: str, sure: bool) -> OutputDifference | None:
        found = self._compare(first, cell)
        if found.likeness is Likeness.SAME and not found.partial:
            return None
        lines = [change[:2] for change in found.lines]
        if found.is_steady:  # a line that only varies in one cell has then not been put to the test
            lines = [(old, new) for old, new in lines if old != new] or lines
        return OutputDifference(
            against=first,
            kind=found.likeness.name.lower(),
            text=str(found),
            size=found.gap and found.gap.absolute,
            lines=tuple(self._shown(first, cell, *pair) for pair in lines[:_MOST_LINES]),
            more_lines=len(lines[_MOST_LINES:]),
            confirmed=sure or found.agrees,
        )

    def _shown(
        self, first: str, cell: str, old: str | None, new: str | None
    ) -> tuple[str | None, str | None]:
        """Return a line that differs. If the first runs agree on it, take a run that does not."""
        if old and old == new:
            new = self._output(cell).another_version(old)
            old = self._output(first).another_version(old) if old == new else old
        return old and _cut(old), new and _cut(new)


def _pairs(groups: list[list[str]]) -> list[tuple[list[str], list[str]]]:
    """Return the pairs of groups whose difference is tested."""
    rest = [(groups[0], cells) for cells in groups[_MOST_PAIRED:]]
    return [*itertools.combinations(groups[:_MOST_PAIRED], 2), *rest]


def _next_test(runs: int) -> int:
    """Double the runs from one test to the next, since each test is a chance to be misled."""
    return next((n for n in (STEADY_RUNS, 10, 20) if n > runs), MOST_ATTEMPTS)


def _cut(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…"
