"""Cases as text: the contents of a lab, and the cases that match an error."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import click

from compatlab.config.lab import Lab
from compatlab.report.text import printable

if TYPE_CHECKING:
    from compatlab.analyse.diagnose import Match


def contents(lab: Lab) -> Iterator[str]:
    """Yield the lines that list a lab's profiles and cases."""
    profiles = {name: lab.profile(name).description for name in lab.profile_paths()}
    cases = lab.cases()
    width = max(map(len, [*profiles, *cases]), default=0)
    yield click.style("Profiles", bold=True)
    for name, description in profiles.items():
        yield f"  {name:<{width}}  {description}".rstrip()
    yield click.style("\nCases", bold=True)
    for name, case in cases.items():
        yield f"  {name:<{width}}  {case.title}"
        yield click.style(f"  {'':<{width}}  subjects: {', '.join(case.subjects)}", dim=True)
    yield "\n`compatlab list PROFILE` shows a profile's cells."


def matches(found: "Iterable[Match]") -> Iterator[str]:
    """Yield the lines that describe each case that `diagnose` found."""
    for match in found:
        yield click.style(printable(f"{match.case}: {match.title}"), bold=True)
        parts = {
            "Weak match": match.doubt,
            "Matched": ", ".join(f'"{words}"' for words in match.matched),
            "Seen in": ", ".join(match.tests),
            "Possible cause" if match.doubt else "Cause": match.cause,
            "Workaround": match.workaround,
            "Report": match.source,
        }
        for heading, text in parts.items():
            if text:
                wrapped = textwrap.wrap(f"{heading}: {text}", 96, break_on_hyphens=False)
                yield printable("  " + "\n    ".join(wrapped))
