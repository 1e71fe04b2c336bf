"""An SVG badge for a case."""

from compatlab.report.dashboard import pages
from compatlab.report.dashboard.findings import CaseView
from compatlab.report.legend import tally_text

_COLOURS = {
    "unexpected": "#cf222e",
    "changed": "#7c3fd6",
    "fixed": "#0a62d0",
    "lost": "#57606a",
    "known": "#9a5b00",
    "pass": "#1a7f37",
    "unsupported": "#6a737d",
    "unavailable": "#6a737d",
}
_LETTER_WIDTH = 6.4
_PADDING = 14


def badge_svg(view: CaseView) -> str:
    label, message = view.name, tally_text(view.counts)
    return pages.fill(
        "badge.svg",
        label=label,
        message=message,
        left=round(len(label) * _LETTER_WIDTH) + _PADDING,
        right=round(len(message) * _LETTER_WIDTH) + _PADDING,
        padding=_PADDING,
        colour=_COLOURS[next(iter(view.counts))],
    )
