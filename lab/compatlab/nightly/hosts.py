"""Judges a stored run in which several hosts took part, each under its own plan."""

from collections.abc import Sequence
from typing import NamedTuple

from compatlab.analyse.history import allowed_reasons
from compatlab.judge.exit import AS_EXPECTED, INCOMPLETE, SURPRISED, advisory_surprises, exit_code
from compatlab.model.plan import Plan
from compatlab.model.result import Result
from compatlab.model.status import Reason
from compatlab.store import Run, Store


class HostResults(NamedTuple):
    """One host's part of a run."""

    name: str
    results: list[Result]
    allowed: set[Reason]
    """The reasons for which its profile allows a cell to be unavailable."""
    plan: Plan

    @property
    def exit_code(self) -> int:
        return exit_code(self.results, self.allowed, self.plan)

    @property
    def advisory(self) -> list[Result]:
        return advisory_surprises(self.results, self.plan)


def split(run: Run, store: Store) -> list[HostResults]:
    """Return the results of each host, with the plan that it ran."""
    hosts = []
    for name in sorted({result.host for result in run.results}):
        results = [result for result in run.results if result.host == name]
        stored = run.plans_for(name)
        plan = store.plan(stored[-1]) if stored else Plan(profile="", cases={}, cells=())
        hosts.append(HostResults(name, results, allowed_reasons(run, name), plan))
    return hosts


def combined_exit_code(hosts: Sequence[HostResults]) -> int:
    """Combine the exit codes of the hosts. 1 wins over 3."""
    codes = {host.exit_code for host in hosts}
    if SURPRISED in codes:
        return SURPRISED
    return AS_EXPECTED if codes == {AS_EXPECTED} else INCOMPLETE
