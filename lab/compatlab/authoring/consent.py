"""Says what the user must agree to before a report's code or guessed packages are used."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from compatlab.authoring.script import Draft
from compatlab.errors import BadInput

CONTAINER = "docker:python:3.13-slim"
"""The platform that is offered in place of this machine."""


class Consent(NamedTuple):
    """What needs the user's agreement. Empty, and so false, if nothing does."""

    code: bool = False
    """Code from a Markdown report would run outside a container."""
    projects: tuple[str, ...] = ()
    """Requirements that the user did not name and that are not well known."""

    def __bool__(self) -> bool:
        return bool(self.code or self.projects)

    def refusal(self, yes: str = "--yes") -> BadInput:
        """The error for when nobody can be asked. `yes` is how the caller spells agreement."""
        risks, instead = [], []
        if self.code:
            risks.append("runs a stranger's code on this machine")
            instead.append(f"-a platform={CONTAINER} to use a container")
        if self.projects:
            risks.append(f"installs {', '.join(self.projects)}, which the lab does not know")
            instead.append("--with for each package that you trust")
        return BadInput(
            f"this report {' and '.join(risks)}; read it and give {yes}, or give "
            + " and ".join(instead)
        )


def refusal_of_dependents(fetched: Sequence[str], yes: str = "--yes") -> BadInput:
    """The error for when nobody can be asked whether these projects may run."""
    return BadInput(
        f"the build and the tests of {', '.join(fetched)} are a stranger's code; give {yes} to "
        f"run them on this machine, or -a platform={CONTAINER} to use a container"
    )


def needed(draft: Draft, platforms: Iterable[str]) -> Consent:
    """What to ask before a draft runs on these values of `platform`. None stands for the host.

    A container does not excuse a package, since this machine may build it from source.
    """
    platforms = list(platforms)
    contained = bool(platforms) and all(each.startswith("docker:") for each in platforms)
    return Consent(draft.report.is_from_markdown and not contained, draft.unfamiliar)
