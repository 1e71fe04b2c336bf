"""Provides the environment for a run's needs, or the reason why there is none."""

import logging
import os
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from compatlab.agent.machine_info import tool_variables
from compatlab.agent_client import Agent
from compatlab.devices import Bench, device
from compatlab.errors import BadInput, LabError
from compatlab.machines import platform
from compatlab.model.availability import BuildFailed, Unavailable, Unsupported
from compatlab.model.case import digest
from compatlab.model.outcome import Blocked, Conditions, Environment, Needs, Outcome
from compatlab.model.status import Evidence, Status
from compatlab.packages.context import Context

log = logging.getLogger(__name__)

Prepared = Environment | Blocked


class Provisioner:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.cache = context.cache
        self.prepared: dict[Needs, Prepared] = {}
        self._closed = False
        self._agents: dict[tuple[int, str], Agent] = {}

    def get(self, needs: Needs) -> Prepared:
        prepared = self.prepared.get(needs)
        if prepared is None:
            prepared = self.prepared[needs] = self._guarded(needs)
        return prepared

    def get_all(self, needs: Iterable[Needs]) -> None:
        """Prepares side by side, since most of it is waiting for downloads."""
        pool = ThreadPoolExecutor(min(8, 2 * (os.cpu_count() or 1)))
        try:
            for _ in pool.map(self.get, _novel_first(needs)):
                pass
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        self._close_agents()

    def forget(self) -> None:
        """Makes every environment be checked again, and rebuilt if it was altered."""
        self.context.forget()
        self.prepared = {n: p for n, p in self.prepared.copy().items() if isinstance(p, Blocked)}

    def agent(self, machine: str) -> Agent:
        """The calling thread's agent on a machine."""
        key = (threading.get_ident(), machine)
        agent = self._agents.get(key)
        if not self._closed and (agent is None or agent.closed):
            agent = Agent(platform(machine).connect(self.context, machine), machine)
            self._agents[key] = agent
        if self._closed or agent is None:  # perhaps while this thread was connecting
            self._close_agents()
            raise LabError("the run was stopped")
        return agent

    def close(self) -> None:
        """Ends every agent, and with it any cell that another thread is still running."""
        self._closed = True
        self._close_agents()

    def _close_agents(self) -> None:
        while self._agents:
            self._agents.popitem()[1].close()

    def _guarded(self, needs: Needs) -> Prepared:
        """Whatever goes wrong here is the result of some cells, never the end of the run."""
        try:
            return self._prepare(needs)
        except Unavailable as failure:
            return Blocked(
                status=Status.UNAVAILABLE,
                reason=failure.reason,
                summary=failure.summary,
                output=failure.output,
            )
        except Unsupported as failure:
            return Blocked(status=Status.UNSUPPORTED, summary=str(failure))
        except BuildFailed as failure:
            return Blocked(
                status=Status.FAIL,
                summary=str(failure),
                output=failure.output,
                measured=failure.measured | {"device": needs.device},
                evidence=Evidence.NATIVE,
            )
        except BadInput:
            raise
        except Exception as error:
            log.debug("provisioning failed", exc_info=True)
            return failure_of_the_lab(error)

    def _prepare(self, needs: Needs) -> Environment:
        chosen = device(needs.device)
        complete = replace(needs, requires=needs.requires + chosen.requirements(needs))
        environment = platform(needs.platform).prepare(self.context, complete, self.agent)
        conditions = self.context.once(
            ("conditions", needs.platform), lambda: self.agent(environment.machine).conditions()
        )
        environment = _with_machine(environment, needs, conditions)
        bench = Bench(self._prepare, self._probe)
        environment = chosen.attach(self.context, needs, environment, bench)
        if needs.compile_only:
            environment = replace(environment, evidence=Evidence.COMPILE_ONLY)
        return environment

    def _probe(self, environment: Environment, argv: Sequence[str]) -> Outcome:
        return self.agent(environment.machine).once(environment, argv)


def _with_machine(environment: Environment, needs: Needs, conditions: Conditions) -> Environment:
    """Adds what a cell takes from its machine besides the tools that were provisioned."""
    variables = tool_variables() if environment.machine == "host" else {}
    notes = [
        f"a hard limit of {limit} applied, which the lab cannot raise"
        for limit in conditions.low_limits
    ]
    if doubt := _doubt_about_device(needs, conditions):
        notes.append(doubt)
    device_unknown = conditions.has_gpu and not needs.device_named
    return replace(
        environment,
        variables=variables | environment.variables,
        measured=environment.measured | ({} if device_unknown else {"device": needs.device}),
        identity=digest(environment.identity, variables, conditions),
        notes=(*environment.notes, *notes),
    )


def _doubt_about_device(needs: Needs, conditions: Conditions) -> str | None:
    """A note where the lab cannot know which device a script used. refrt obeys the axis."""
    if not needs.device_named or needs.compile_only or "refrt" in needs.requires:
        return None
    if needs.device != "cpu":
        return (
            f"the script was told to use {needs.device} through COMPATLAB_DEVICE; "
            "the lab cannot tell whether it did"
        )
    if conditions.has_gpu:
        return (
            "this machine has a GPU, which was hidden as far as drivers allow; the lab cannot "
            "tell whether the script still reached it, through Metal or its device files"
        )
    return None


def _novel_first(wanted: Iterable[Needs]) -> list[Needs]:
    """Neighbours share packages or a compiler, so in the plan's order all threads wait for one."""
    distinct = dict.fromkeys(wanted)
    first: dict[object, Needs] = {}
    for needs in distinct:
        first.setdefault(needs.with_toolchain("cc", ""), needs)
        first.setdefault((needs.platform, needs.cc), needs)
    return list(dict.fromkeys([*first.values(), *distinct]))


def failure_of_the_lab(error: Exception) -> Blocked:
    explained = isinstance(error, LabError | OSError)
    return Blocked(status=Status.ERROR, summary=str(error) if explained else repr(error))
