"""Reads a profile from matrix/."""

from pathlib import Path
from typing import Any

from compatlab.axes.selector import SYSTEM_PYTHON
from compatlab.config import values
from compatlab.config.document import inside, load
from compatlab.config.forms import JobForm, ProfileForm
from compatlab.errors import choose
from compatlab.model.case import NightlyJob, Profile, Selector
from compatlab.model.status import Reason


def load_profile(path: Path) -> Profile:
    form = load(path, ProfileForm)
    codes = [reason.value for reason in Reason]
    with inside(path):
        return Profile(
            name=path.stem,
            description=form.description,
            cases=tuple(form.cases) or ("*",),
            allow_unavailable=tuple(
                Reason(choose("reason code", code, codes)) for code in form.allow_unavailable
            ),
            axes=values.axis_values(form.axes),
            include=_selectors("include", form.include, SYSTEM_PYTHON),
            exclude=_selectors("exclude", form.exclude, SYSTEM_PYTHON),
            as_of=values.as_of(form.as_of),
            jobs=tuple(map(_job, form.jobs)),
            dependents=tuple(form.dependents),
        )


def _job(form: JobForm) -> NightlyJob:
    return NightlyJob(
        host=form.host,
        runner=tuple(form.runner),
        shards=form.shards,
        profile=form.profile,
        axes=values.axis_values(form.axes),
        exclude=_selectors("jobs.exclude", form.exclude),
        setup=form.setup,
        opt_in=form.opt_in,
        advisory=form.advisory,
    )


def _selectors(key: str, tables: list[dict[str, Any]], *more_keys: str) -> tuple[Selector, ...]:
    with inside(key):
        return tuple(values.selector(table, ("case", "subject", *more_keys)) for table in tables)
