"""Takes the logins of package sources out of a case's files, before they are stored or sent."""

import re
from pathlib import PurePosixPath

from compatlab.files import decode_text
from compatlab.model.case import File
from compatlab.model.withheld import without_url_secrets

_MANIFEST = re.compile(
    r"(?i).*\.lock|(?:pylock.*|pyproject|uv|cargo|(?:julia)?(?:project|manifest.*))\.toml"
    r"|pipfile|pip\.(?:conf|ini)|environment.*\.ya?ml"
)
_DECLARATION = re.compile(
    r"(?m)^# /// script[ \t]*\n(?:#.*\n)*?# ///"  # a PEP 723 header
    r"|^---(?:cargo)?\n(?=\s*\[)(?:.*\n)*?---"  # the manifest of a Rust script
    r"|^[ \t]*(?:[\w.-]+(?:\[[\w, .-]*\])? *@ *[\w+]+://|git\+\w+://"  # a line of requirements
    r"|-[efi] |--(?:(?:extra-)?index-url|find-links|editable)\b).*"
    r"|^https?://\S+\.(?:whl|conda|zip|tar\.\w+)\b.*"
)


def public_file(name: str, file: File) -> File:
    """Return a file without the passwords and tokens of the URLs that it gets packages from.

    Any other URL may be the very input that shows a bug, so it stays.
    """
    if b"://" not in file.content.replace(b"\0", b""):
        return file
    text = decode_text(file.content)
    if file.is_lock or _MANIFEST.fullmatch(PurePosixPath(name).name):
        public = without_url_secrets(text)
    else:
        public = _DECLARATION.sub(lambda found: without_url_secrets(found[0]), text)
    return file if public == text else File(public.encode(), file.executable)
