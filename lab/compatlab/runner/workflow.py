"""A run from its plan to its stored results, on one screen."""

from typing import NamedTuple

from compatlab import interrupts
from compatlab.model.plan import Plan
from compatlab.model.result import Result
from compatlab.provision.context import Context
from compatlab.runner import threads
from compatlab.runner.participant import Options, Participant
from compatlab.runner.progress import Progress
from compatlab.runner.stopping import stop_children


class Finished(NamedTuple):
    run_id: str
    results: list[Result]
    """One for each of this participant's cells, `missing` where it was cut short."""
    interrupted: bool


def run_plan(plan: Plan, options: Options, context: Context, progress: Progress) -> Finished:
    interrupted = False
    with context.cache.in_use():
        participant = Participant(plan, options, context, progress)
        try:
            with progress.showing(len(participant.pending)):
                _run_pending(participant)
        except BaseException as error:
            interrupts.heard()
            participant.worker.close()
            stop_children()
            interrupted = isinstance(error, KeyboardInterrupt)
            if not interrupted:
                raise
        participant.worker.close()
    return Finished(participant.run_id, participant.results(), interrupted)


def _run_pending(participant: Participant) -> None:
    if cluster := participant.options.cluster:
        from compatlab.runner.cluster import dispatch  # Dask is optional

        dispatch.spread(participant, cluster)
        return
    participant.provision()
    participant.settle()
    jobs = min(participant.options.jobs, len(participant.pending))
    if jobs > 1 and participant.options.xdist:
        from compatlab.runner import xdist  # pytest is slow to import

        xdist.spread(participant, jobs)
    else:
        threads.spread(participant, jobs)
