"""Finds what the reporter installed: in the commands that they typed, and in a build's log."""

import re
from collections.abc import Iterable

from packaging.utils import canonicalize_name

from compatlab.authoring.bug_report import quote, shell
from compatlab.authoring.bug_report.stated import Passage, is_remedy

_TYPED = re.compile(
    r"(?:RUN |[!%#] ?)?(?:\S{0,80}(?:python|py)[\d.]* -m |\S{0,80}/)?(?:pip|uv|poetry)"
)
_LIST_ITEM = re.compile(r"^(?:\d+[.)]|[-*]) +")
_NAME = r"([A-Za-z0-9][\w.-]*)"
_FAILED_BUILD = (
    rf"Failed (?:building wheel for|to (?:download and )?build) [`']?{_NAME}[`']?(?:==|$| when)",
    rf"Building wheel for {_NAME} \(.*(?:did not run|error)",
    rf"[/\\]pip-(?:install|wheel|download)-\w+[/\\]{_NAME}_[0-9a-f]{{32}}[/\\]",
    rf"[/\\]sdists-v\d+[/\\](?:pypi|index[/\\]\w+)[/\\]{_NAME}[/\\]",
)
"""How pip and uv name the project that they could not build."""

_OF_INSTALLER = re.compile(
    r"subprocess-exited-with-error|\[end of output\]|metadata-generation-failed|setup\.py egg_info"
    r"|Getting requirements to build|The build backend returned|No matching distribution found"
    r"|ResolutionImpossible|No solution found when resolving"
    r"|pip[\d.]* install .*\n *(?:error|ERROR): "
)


def typed(passages: Iterable[Passage]) -> list[str]:
    """Return what the install commands ask for, less workarounds and an error's advice."""
    found = []
    for passage in passages:
        if is_remedy(passage.lead_in) or is_remedy(passage.heading):
            continue
        end = None if shell.PROMPT.search(passage.text) else quote.failure_start(passage.text)
        for line in passage.text[:end].replace("\\\n", " ").splitlines():
            if _TYPED.match(command := shell.PROMPT.sub("", _LIST_ITEM.sub("", line.strip()))):
                found.append(command)
            elif passage.is_prose and not is_remedy(line):
                found += line.split("`")[1::2]
    return shell.installs("\n".join(found))


def names(requirements: Iterable[str]) -> list[str]:
    """Return the projects that these requirements name. Paths and options name none."""
    found = (re.match(rf"{_NAME}(?:$|[\[=<>~! ])", each) for each in requirements)
    return [canonicalize_name(each[1]) for each in found if each]


def is_log(text: str) -> bool:
    """Whether a text holds the log of an install that failed."""
    return bool(_OF_INSTALLER.search(text) or failed_build(text))


def failed_build(log: str) -> str | None:
    """Return the project that a log fails to build, with its version if the log has that."""
    names = [name for each in _FAILED_BUILD for name in re.findall(each, log, re.MULTILINE)]
    before, failed, _ = log.partition("subprocess-exited-with-error")
    names += re.findall(rf"Collecting {_NAME}", before)[-1:] if failed else []
    if not names:
        return None
    name = names[0]
    spelt = re.sub(r"[-_.]+", "[-_.]", name)
    version = re.search(
        rf"(?i)(?<![\w-]){spelt}(?:==|-|/)(\d+(?:\.\d+)+)(?:\.tar|\.zip|[`/\s])", log
    )
    return f"{canonicalize_name(name)}=={version[1]}" if version else canonicalize_name(name)
