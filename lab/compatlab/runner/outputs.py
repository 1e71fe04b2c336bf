"""Sorts the cells of a run into groups by what they print, running them again as it takes.

Only repeats tell a difference between two cells from noise that each of them would show.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from compatlab.judge import Judged
from compatlab.judge.output import (
    Comparison,
    Likeness,
    Output,
    compare,
    group,
    label_of,
    read_output,
)
from compatlab.judge.output.record import MOST_LINES, cut, difference_record
from compatlab.judge.printed import printed_in_all_runs, ran_to_its_end, tolerance_of
from compatlab.model.case import Case
from compatlab.model.cell import Cell, make_cell
from compatlab.model.result import OutputDifference, Result
from compatlab.runner.confirm import BUDGET, combine

RunCells = Callable[[Sequence[Cell]], Sequence[Judged]]

_MOST_PAIRED = 6
"""So many groups are each tested against one another, and the rest only against the first."""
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
        self._compared: dict[tuple[str, int, str, int], Comparison] = {}
        self._logs: dict[str, str] = {}
        self._stopped: set[str] = set()
        """Cells that could not run again."""
        self._seconds_left = BUDGET
        self._last_round = dict.fromkeys(self._runs, 0)
        """When each cell last ran, counted in rounds of repeats."""

    def settle(self, least_runs: int = 1) -> None:
        """Run cells again until the groups are beyond chance, or the time for that is spent."""
        free = max(least_runs, 2)  # whatever it costs, since one run shows no noise at all
        least = free if len(self._runs) == 1 else least_runs
        while self._affordable(wanted := self._runs_wanted(least), free):
            while cells := self._affordable(wanted, free):
                self._repeat(cells)

    def outputs(self) -> dict[str, Output]:
        """Return what each cell prints, as far as its runs have shown."""
        return {cell: self._output(cell) for cell in self._runs}

    def revised(self) -> Iterator[Judged]:
        """Yield the records, with their groups, that supersede the stored ones."""
        groups = self._groups()
        numbers = {cell: number for number, cells in enumerate(groups) for cell in cells}
        for cell, before in self._results.items():
            number = numbers[cell]
            confirmed = not number or self._is_settled(
                *self._disagreeing_pair(groups[0], groups[number])
            )
            result = replace(
                before,
                output_group=label_of(number),
                output_difference=self._difference(groups[0][0], cell, confirmed),
                output_varies=tuple(map(cut, self._output(cell).varying[:MOST_LINES])),
                finished=datetime.now(UTC),
                replaces=self._stored[cell].finished,
            )
            logs = {s.log: self._logs[s.log] for s in result.runs if s.log in self._logs}
            yield Judged(result, logs)

    def _output(self, cell: str) -> Output:
        return read_output(*self._runs[cell])

    def _compare(self, first: str, second: str) -> Comparison:
        key = first, len(self._runs[first]), second, len(self._runs[second])
        if key not in self._compared:
            outputs = self._output(first), self._output(second)
            self._compared[key] = compare(*outputs, self._tolerance)
        return self._compared[key]

    def _agree(self, first: str, second: str) -> bool:
        return self._compare(first, second).agrees

    def _is_settled(self, first: str, second: str) -> bool:
        runs = min(len(self._runs[first]), len(self._runs[second]))
        return self._compare(first, second).runs_wanted <= runs

    def _groups(self) -> list[list[str]]:
        """Return the cells of each group, the most often run first.

        The first group is the likeliest to be right: as expected, the commonest, and steady.
        """
        places = {cell: number for number, cell in enumerate(self._runs)}

        def rank(cells: list[str]) -> tuple[bool, int, int, int]:
            varying = len(self._output(cells[0]).varying)
            return self._results[cells[0]].failures > 0, -len(cells), varying, places[cells[0]]

        # In the order of their texts, so that the order of the axes does not change the groups.
        found = group(sorted(self._runs, key=lambda cell: self._runs[cell][0].text), self._agree)
        for cells in found:
            cells.sort(key=lambda cell: (-len(self._runs[cell]), places[cell]))
        return sorted(found, key=rank)

    def _disagreeing_pair(self, first: Sequence[str], second: Sequence[str]) -> tuple[str, str]:
        """Return a cell of each of two groups that keep the groups apart."""
        pairs = itertools.product(first, second)
        return next((pair for pair in pairs if not self._agree(*pair)), (first[0], second[0]))

    def _runs_wanted(self, least: int) -> dict[str, int]:
        """Return how often each cell should have run before the groups are looked at again."""
        groups = self._groups()
        pairs = [(cells[0], cell) for cells in groups for cell in cells[1:]]
        pairs += itertools.starmap(
            self._disagreeing_pair, itertools.combinations(groups[:_MOST_PAIRED], 2)
        )
        pairs += (self._disagreeing_pair(groups[0], cells) for cells in groups[_MOST_PAIRED:])
        wanted = dict.fromkeys(self._runs, least)
        for pair in pairs:
            runs = self._compare(*pair).runs_wanted
            wanted |= {cell: max(wanted[cell], runs) for cell in pair}
        if self._affordable(wanted, 2):
            return wanted
        # If one of two cells stopped earlier, they may differ only in the time of day.
        disagreeing = [pair for pair in pairs if not self._agree(*pair)]
        once_more = {cell: len(self._runs[cell]) + 1 for pair in disagreeing for cell in pair}
        in_step = len({self._last_round[cell] for cell in once_more}) <= 1
        can_run = set(self._affordable(wanted | once_more, 2)) == set(once_more)
        return wanted | once_more if can_run and not in_step else wanted

    def _affordable(self, wanted: Mapping[str, int], free: int) -> list[str]:
        return [
            cell
            for cell, runs in self._runs.items()
            if len(runs) < wanted[cell] and cell not in self._stopped
            if len(runs) < free or self._cost(cell) <= self._seconds_left
        ]

    def _cost(self, cell: str) -> float:
        return self._stored[cell].seconds / max(self._stored[cell].attempts, 1)

    def _repeat(self, cells: Sequence[str]) -> None:
        self._last_round |= dict.fromkeys(cells, max(self._last_round.values()) + 1)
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

    def _difference(self, first: str, cell: str, confirmed: bool) -> OutputDifference | None:
        if cell == first and len(self._runs) > 1:
            return None
        found = self._compare(first, cell)
        if found.likeness is Likeness.SAME and not found.partial:
            return None
        return difference_record(found, first, confirmed=confirmed)
