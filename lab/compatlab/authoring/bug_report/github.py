"""Takes the title and the body from what `gh issue view` prints to a pipe, as text or JSON."""

import re
from typing import NamedTuple

import msgspec

from compatlab.errors import BadInput

_HEADER = re.compile(r"(?m)^(title|author):\t(.*)\n(?:[a-z-]+:(?:\t.*)?\n)+--$")


class Issue(NamedTuple):
    title: str
    body: str
    has_comments: bool
    """Comments are left out, since their code is as often a workaround as a reproducer."""


class _Json(msgspec.Struct):
    body: str | None = None
    title: str = ""
    comments: list[object] = []


def read(text: str) -> Issue | None:
    """Return the issue, or None if the text is not gh's. Raises BadInput for comments alone."""
    if header := _HEADER.match(text):
        if header[1] == "author":
            raise _only_comments()
        comment = _HEADER.search(text, header.end())
        body = text[header.end() : comment.start() if comment else None]
        return Issue(header[2].strip(), body, bool(comment))
    try:
        issue = msgspec.json.decode(text, type=_Json)
    except (msgspec.DecodeError, RecursionError):
        return None
    if issue.body is None:
        if issue.comments:
            raise _only_comments()
        return None
    body = issue.body.replace("\r\n", "\n")
    return Issue(" ".join(issue.title.split()), body, bool(issue.comments))


def _only_comments() -> BadInput:
    return BadInput(
        "these are an issue's comments, without the issue itself; run `gh issue view N` "
        "without --comments, or save the comment that has the reproducer as a .md file"
    )
