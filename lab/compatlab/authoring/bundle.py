"""Writes the one file that a bug's reporter runs in their own environment."""

import base64
import re
from collections.abc import Mapping

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from compatlab import toolchains
from compatlab.agent_client import source_of
from compatlab.authoring.script import SUBJECT
from compatlab.errors import BadInput
from compatlab.model.case import Case
from compatlab.packages.bundled import is_bundled

HEADING = '"""Runs a bug\'s reproducer with this Python'
"""How every bundle begins."""

_MOST_BYTES = 1 << 20
_PLACE = re.compile(r"(?s)(?<=# The reproducer\.\n).*?(?=# End of the reproducer\.\n)")


def bundle_of(case: Case) -> str:
    """Return the program of `agent.bundle`, with a drafted script's files and settings in it."""
    subject = case.subjects[SUBJECT]
    if language := toolchains.language_of(subject.script):
        raise BadInput(
            f"a bundle cannot run {language.title}; ask the reporter for their "
            f"{language.lock_name}, and give that to `why --bad`"
        )
    if sum(len(file.content) for file in case.files.values()) > _MOST_BYTES:
        raise BadInput(
            f"{subject.script} and its files exceed a bundle's limit of {_MOST_BYTES >> 20} MiB; "
            "have the script make its data"
        )
    required = [each for each in map(Requirement, subject.requires) if not each.marker]
    names = list(dict.fromkeys(canonicalize_name(each.name) for each in required))
    for name in filter(is_bundled, names):
        raise BadInput(f"{subject.script} needs {name}, which only comes with compatlab")
    settings = {
        "name": case.name,
        "script": subject.script,
        "command": list(subject.command or ("python", subject.script)),
        "arguments": list(subject.args),
        "requires": [name for name in names if name not in ("pip", "setuptools")],  # often the bug
        "timeout": subject.timeout,
        "fail_on": subject.fail_on,
    }
    texts, binaries = {}, {}
    for path, file in case.files.items():
        text = file.content.decode(errors="replace")
        if text.encode() == file.content and "\0" not in text:
            texts[path] = _literal(text)
        else:
            binaries[path] = _literal(base64.encodebytes(file.content).decode())
    tables = [
        _table("FILES", texts),
        _table("BINARY_FILES", binaries),
        _table("SETTINGS", {key: repr(value) for key, value in settings.items()}),
    ]
    return _PLACE.sub(lambda _: "".join(tables), source_of("bundle"), count=1)


def _table(name: str, literals: Mapping[str, str]) -> str:
    rows = (f"\n    {key!r}: {literal}," for key, literal in literals.items())
    return f"{name} = {{{''.join(rows)}\n}}\n" if literals else f"{name} = {{}}\n"


def _literal(text: str) -> str:
    """Return a string literal that shows the text line by line, and hides no character."""
    escaped = text.replace("\\", "\\\\").replace("'''", r"\'\'\'")
    escaped = re.sub(r"(?<!\\)((?:\\\\)*)'\Z", r"\1\\'", escaped)
    shown = (
        each if each.isprintable() or each in "\n\t" else ascii(each)[1:-1] for each in escaped
    )
    return f"'''\\\n{''.join(shown)}'''"
