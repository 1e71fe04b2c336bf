"""A run from its plan to its stored results, on one screen."""

from typing import NamedTuple

from compatlab import interrupts
from compatlab.model.plan import Plan
from compatlab.model.result import Result
from compatlab.model.status import SURPRISES
from compatlab.packages.context import Context
from compatlab.runner.confirm import Confirmation, Repeats, awaits_confirmation
from compatlab.runner.controls import with_controls
from compatlab.runner.progress import Progress, describe
from compatlab.runner.runner import Options, Participant
from compatlab.runner.schedulers import threads
from compatlab.runner.stopping import stop_children
from compatlab.runner.turns import turn


class Finished(NamedTuple):
    run_id: str
    results: list[Result]
    """One for each of this participant's cells, `missing` where it was cut short."""
    interrupted: bool
    plan: Plan


def run_plan(plan: Plan, options: Options, context: Context, progress: Progress) -> Finished:
    interrupted = False
    with context.cache.in_use():
        participant = Participant(plan, options, context, progress)
        try:
            with progress.showing(len(participant.pending)):
                _run_pending(participant)
                results = _confirmed(participant)
        except BaseException as error:
            interrupts.heard()
            participant.worker.close()
            stop_children()
            interrupted = isinstance(error, KeyboardInterrupt)
            if not interrupted:
                raise
            results = participant.results()
        participant.worker.close()
    return Finished(participant.run_id, results, interrupted, plan)


def _run_pending(participant: Participant) -> None:
    if cluster := participant.options.cluster:
        from compatlab.runner.schedulers.dask import dispatch  # Dask is optional

        dispatch.spread(participant, cluster)
        return
    participant.provision()
    participant.settle()
    jobs = min(participant.options.jobs, len(participant.pending))
    with turn(participant.folder, alone=False):
        if jobs > 1 and participant.options.xdist:
            from compatlab.runner.schedulers import xdist  # pytest is slow to import

            xdist.spread(participant, jobs)
        else:
            threads.spread(participant, jobs)


def _confirmed(participant: Participant) -> list[Result]:
    """The results, after surprises have run again alone and the cells of their rules repeated."""
    results, options, progress = participant.results(), participant.options, participant.progress
    if not any(result.verdict in SURPRISES for result in results):
        return results
    if options.cluster:  # its workers may be running anything, so no cell is ever known to be alone
        if any(map(awaits_confirmation, results)):
            progress.say("note: on a cluster, surprises are not run again; use --repeat to confirm")
        return results
    run, plan = participant.worker.run, participant.worker.job.plan
    repeats = options.repeats if plan.repeat == 1 else Repeats.NONE
    confirmation = Confirmation(results, run, plan.cases, repeats)
    with progress.announce("confirming"), turn(participant.folder, alone=True):
        confirmation.run_alone(crowded=participant.had_neighbours())
        confirmation.repeat_rules()
    if options.controls:
        confirmation.results |= with_controls([*confirmation.results.values()], run, progress.say)
    before = {result.cell: result.status for result in results}
    for judged in confirmation.revised():
        participant.store_result(judged)
        if judged.result.status is not before[judged.result.cell]:
            progress.say(f"revised: {describe(judged.result)}")
    return participant.results()
