"""Warns of a profile's `[[exclude]]` that leaves nothing out, which is most often a typo."""

import logging
from collections.abc import Mapping, Sequence

from compatlab import axes
from compatlab.axes.selector import SYSTEM_PYTHON, Selector, describe, fits, spellings
from compatlab.model.case import AxisValues, Profile
from compatlab.model.withheld import withhold

log = logging.getLogger(__name__)


def warn_of_idle_excludes(
    profile: Profile, subjects: Sequence[AxisValues], overrides: AxisValues
) -> None:
    """`subjects` has each subject's values, with its names under `case` and `subject`.

    An exclude that may match under other `-a` flags, in another job or on another machine is fine.
    """
    replaced = {*overrides, *(axis for job in profile.jobs for axis in job.axes)}
    if "device" in replaced:
        replaced.add("cc")
    for number, selector in enumerate(profile.exclude, 1):
        fixed = {k: v for k, v in selector.items() if k not in {*replaced, SYSTEM_PYTHON}}
        if not (selector and any(_may_match(fixed, values) for values in subjects)):
            log.warning(
                "[[exclude]] number %d of the profile %s matches no cell (%s); "
                "correct or remove it",
                number,
                profile.name,
                withhold(describe(selector)) or "it is empty",
            )


def _may_match(selector: Selector, values: Mapping[str, Sequence[str]]) -> bool:
    if "cc" in selector and "device" in values:  # only cells on the CPU have a compiler
        values = {**values, "device": [each for each in values["device"] if each == "cpu"]}
        if not values["device"]:
            return False
    return all(
        any(_may_fit(key, patterns, value) for value in values.get(key, ()))
        for key, patterns in selector.items()
    )


def _may_fit(key: str, patterns: tuple[str, ...], value: str) -> bool:
    if axes.is_ordered(key) and (value in ("system", "latest") or axes.split_range(key, value)):
        return True
    return fits({key: patterns}, {key: spellings(key, value)}) is not False
