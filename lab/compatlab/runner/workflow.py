"""A run from its plan to its stored results, on one screen."""

from typing import NamedTuple

from compatlab.model.plan import Plan
from compatlab.model.result import Result
from compatlab.provision.context import Context
from compatlab.runner import threads
from compatlab.runner.progress import Progress
from compatlab.runner.session import Options, Session
from compatlab.runner.stopping import stop_children

FEW_CELLS = 32
"""Starting pytest-xdist takes most of a second, which a run of so few cells would feel."""


class Finished(NamedTuple):
    run_id: str
    results: list[Result]
    """One for each of this participant's cells, `missing` where it was cut short."""
    interrupted: bool


def run_plan(plan: Plan, options: Options, context: Context, progress: Progress) -> Finished:
    interrupted = False
    with context.cache.in_use():
        session = Session(plan, options, context, progress)
        try:
            with progress.showing(len(session.pending)):
                _run_pending(session)
        except BaseException as error:
            session.worker.close()
            stop_children()
            interrupted = isinstance(error, KeyboardInterrupt)
            if not interrupted:
                raise
        session.worker.close()
    return Finished(session.run_id, session.results(), interrupted)


def _run_pending(session: Session) -> None:
    if cluster := session.options.cluster:
        from compatlab.runner.cluster import dispatch  # Dask is optional

        dispatch.spread(session, cluster)
        return
    session.provision()
    session.settle()
    jobs = min(session.options.jobs, len(session.pending))
    if jobs > 1 and len(session.pending) > FEW_CELLS:
        from compatlab.runner import xdist  # pytest is slow to import

        xdist.spread(session, jobs)
    else:
        threads.spread(session, jobs)
