"""One whole result a line."""

import re

import msgspec

from compatlab.store import Run, Store

_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")
"""JSON allows these within a string, but many readers end a line at them."""


def write(run: Run, store: Store) -> str:
    text = msgspec.json.Encoder().encode_lines(run.results).decode()
    return _LINE_BREAKS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
