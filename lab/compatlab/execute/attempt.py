"""One attempt at a cell: its runs in a row, in folders that nothing else has seen."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from compatlab.agent_client import Agent
from compatlab.axes import option_variable
from compatlab.execute.scrub import Scrubber
from compatlab.model.case import Case, Subject
from compatlab.model.cell import Cell
from compatlab.model.outcome import Environment, Outcome
from compatlab.model.plan import step_axes
from compatlab.model.withheld import reveal


class Work(NamedTuple):
    cell: Cell
    case: Case
    stock: str
    """Names the case's files by their content."""
    urls: Mapping[str, str]
    """Axis values with their credentials back in."""
    echo: Callable[[bytes], None] | None = None

    @property
    def subject(self) -> Subject:
        return self.case.subjects[self.cell.subject]


def variables_of(work: Work, changes: dict[str, str]) -> dict[str, str]:
    """How a script learns of the axes of one step."""
    axes = {axis: reveal(v, work.urls) for axis, v in step_axes(work.cell, changes).items()}
    variables = {"COMPATLAB_DEVICE": axes.get("device", "cpu")}
    for axis, value in axes.items():
        kind, _, name = axis.partition(".")
        if kind == "opt":
            variables[option_variable(axis)] = value
        elif kind == "env":
            variables[name] = value
    return variables


def command_of(subject: Subject) -> list[str]:
    """For a Python script, the arguments of the interpreter."""
    return [*(subject.command or [subject.script or ""]), *subject.args]


def patterns_of(work: Work) -> list[str]:
    """The regular expressions that the cell's output is searched for."""
    subject = work.subject
    patterns = [k.matches for k in work.case.known if k.subject in (None, subject.name)]
    return [pattern for pattern in dict.fromkeys([subject.fail_on, *patterns]) if pattern]


def run_attempt(
    work: Work, environments: Sequence[Environment], agent: Agent, scrubber: Scrubber
) -> tuple[tuple[Outcome, ...], bool]:
    """The runs up to the first that fails, and whether the shared folders are unchanged."""
    subject = work.subject
    seals = {folder: seal for each in environments for folder, seal in each.seals.items()}
    outcomes = []
    attempt = agent.begin(work.stock, work.case.files)
    try:
        for changes, environment in zip(subject.steps, environments, strict=True):
            axes = step_axes(work.cell, changes)
            outcome = agent.run(
                attempt,
                command_of(subject),
                attempt.environ(environment, variables_of(work, changes)),
                timeout=subject.timeout,
                memory=subject.memory,
                watch=patterns_of(work),
                python=None if subject.command else environment.python,
                through=environment.through,
                under_test=[axis[4:] for axis in axes if axis.startswith("pkg.")],
                echo=work.echo,
            )
            folders = {attempt.root: "<cell>", **environment.folders}
            hits = {p: scrubber.clean(line, folders) for p, line in outcome.hits.items()}
            output = scrubber.clean(outcome.output, folders)
            if stray := outcome.stray_import:
                stray = stray[0], scrubber.clean(stray[1], folders)
            outcomes.append(replace(outcome, output=output, hits=hits, stray_import=stray))
            if stray or not outcome.succeeded(subject.fail_on):
                break
    finally:
        fingerprints = {} if agent.closed else agent.end(seals)
    return tuple(outcomes), fingerprints == seals


@contextmanager
def gpu_turn(folder: Path, environments: Sequence[Environment], limit: int) -> Iterator[None]:
    """Waits until fewer than `limit` cells use the GPU, in this run or any other on this cache."""
    gpu = next((each.gpu for each in environments if each.gpu), None)
    if gpu is None:
        yield
        return
    from filelock import FileLock, Timeout  # slow to import, and most cells need no GPU

    name = os.fsencode(gpu).hex()[:100]
    locks = [FileLock(folder / f"{name}-{slot}.lock", blocking=False) for slot in range(limit)]
    while True:
        for lock in locks:
            try:
                lock.acquire()
            except Timeout:
                continue
            try:
                yield
            finally:
                lock.release()
            return
        time.sleep(0.02)
