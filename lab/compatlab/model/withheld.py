"""Keeps the passwords and tokens of URLs out of ids, plans and stores.

A script must get its values and arguments exactly as they were written. So a secret is replaced
by a fingerprint rather than dropped: values that differ stay different, and whoever has the secret
can recognise it and put it back.
"""

import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache

from compatlab.errors import BadInput
from compatlab.model.cell import without_credentials

_USERINFO = re.compile(r'(?<=://)(?P<user>[^/\s":?#]*)(?::(?P<password>[^/\s"]*))?@')
_FINGERPRINT = re.compile(r"(?<=[/:])withheld-[0-9a-f]{8}@")
_LOGIN = re.compile(r"(?:[A-Za-z][a-z]{0,11}[0-9]{0,2}(?:[._-]|$)){0,3}")
_TOKEN_WORD = re.compile(r"token|secret|passw|key|^(?:gh[a-z]|glpat|hf|sk|pypi)[_-]", re.IGNORECASE)
_LONGEST_LOGIN = 19


def withhold(text: str) -> str:
    """Return `text` with a fingerprint in place of each URL's password or token."""

    def public(found: re.Match[str]) -> str:
        login = _is_login(found["user"])
        if (login and not found["password"]) or is_withheld(f"/{found[0]}"):
            return found[0]
        mark = f"withheld-{_fingerprint(found[0], without_credentials(text))}@"
        return f"{found['user']}:{mark}" if login else mark

    return _USERINFO.sub(public, text)


def is_withheld(text: str) -> bool:
    return _FINGERPRINT.search(text) is not None


def reveal(text: str, secrets: Mapping[str, str]) -> str:
    """Undo `withhold`. `secrets` maps withheld texts to their originals. Raises BadInput."""
    if not is_withheld(text):
        return text
    if text not in secrets:
        raise BadInput(
            f"the password or token in {text} was not stored, and nothing here has it. Put the "
            "whole original value in any environment variable, or in the lab's case or profile, "
            "and run this again"
        )
    return secrets[text]


def public_value(axis: str, value: str) -> str:
    """An axis value as cell ids spell it. A package is the same whoever logs in to fetch it."""
    return without_credentials(value) if axis.startswith("pkg.") else withhold(value)


def _is_login(user: str) -> bool:
    """Whether a URL's user is a few short words, like `alice` or `ci-bot2`, and so no token."""
    plain = len(user) <= _LONGEST_LOGIN and _LOGIN.fullmatch(user) is not None
    return plain and not _TOKEN_WORD.search(user)


@lru_cache(maxsize=4096)
def _fingerprint(secret: str, rest: str) -> str:
    """Return a slow, salted hash, so that guessing a password from a published id is costly."""
    return hashlib.scrypt(
        secret.encode(errors="replace"), salt=rest.encode(errors="replace"), n=1 << 14, r=8, p=1
    ).hex()[:8]
