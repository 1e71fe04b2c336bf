"""The runs of one cell."""

from typing import NamedTuple

from compatlab.judge.output.align import changed_columns
from compatlab.judge.output.tokens import Lines, Printed, read_lines


class Output(NamedTuple):
    """What one cell prints, as far as its runs have shown."""

    runs: tuple[Printed, ...]
    each: tuple[Lines, ...]
    """The lines of each run."""

    @property
    def common(self) -> Lines:
        """The lines of the first run, which stand for all."""
        return self.each[0]

    @property
    def varying(self) -> list[str]:
        """The lines that change from run to run, each as the first run that has it prints it."""
        distinct = {lines.text: lines for lines in self.each}.values()
        columns = changed_columns([each.lines for each in distinct]) if len(distinct) > 1 else ()
        return ["\n".join(line.text for line in next(filter(None, each))) for each in columns]


def read_output(*runs: Printed | str) -> Output:
    """Read what one or more runs of the same cell printed."""
    printed = tuple(Printed(run) if isinstance(run, str) else run for run in runs)
    return Output(printed, tuple(map(read_lines, printed)))
