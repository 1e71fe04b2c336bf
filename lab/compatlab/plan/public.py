"""A case as it may be written to a plan file or a store, and back as it runs."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from compatlab.model.case import Case, Subject
from compatlab.model.cell import without_credentials
from compatlab.model.withheld import public_value, reveal, withhold


def public_case(case: Case) -> Case:
    """The case without passwords or tokens in its settings. Its files are kept as they are."""
    subjects = {name: _public_subject(subject) for name, subject in case.subjects.items()}
    settings = msgspec.to_builtins(replace(case, subjects=subjects, files={}))
    return replace(msgspec.convert(_map_texts(settings, withhold), Case), files=case.files)


def revealed_subject(subject: Subject, secrets: Mapping[str, str]) -> Subject:
    """A subject of `public_case` with its own command again. Raises BadInput if one is lost."""
    return replace(
        subject,
        command=tuple(reveal(word, secrets) for word in subject.command),
        args=tuple(reveal(word, secrets) for word in subject.args),
        fail_on=subject.fail_on and reveal(subject.fail_on, secrets),
    )


def with_public_steps(subject: Subject) -> Subject:
    """The subject with its steps' values spelled as in cell ids, since results record them."""
    steps = [{axis: public_value(axis, step[axis]) for axis in step} for step in subject.steps]
    return replace(subject, steps=tuple(steps))


def _public_subject(subject: Subject) -> Subject:
    values = {
        axis: tuple(public_value(axis, value) for value in listed)
        for axis, listed in subject.values.items()
    }
    requires = tuple(map(without_credentials, subject.requires))
    return replace(with_public_steps(subject), values=values, requires=requires)


def _map_texts(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, dict):
        return {key: _map_texts(item, change) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [_map_texts(item, change) for item in data]
    return change(data) if isinstance(data, str) else data
