"""Keeps passwords and tokens out of ids, plans and stores.

A script must get its values and arguments exactly as they were written. So a secret is replaced
by a fingerprint rather than dropped: values that differ stay different, and whoever has the secret
can recognise it and put it back.
"""

import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import unquote

from compatlab.errors import BadInput
from compatlab.model.cell import without_credentials

_USERINFO = re.compile(r'(?<=://)(?P<user>[^/\s":?#]*)(?::(?P<password>[^/\s"]*))?@')
_FINGERPRINT = re.compile(
    r"(?<=[/:])withheld-[0-9a-f]{8}@|(?<=[= ])withheld-[0-9a-f]{8}\b|\Awithheld-[0-9a-f]{8}\Z"
)
_SECRET_WORDS = r"pass(?:word|wd|phrase)|secret|(?:api|access|account|private|secret)[_-]?key"
_QUERY = re.compile(r"(?P<url>://[^\s\"'?]*)\?(?P<query>[^\s\"'#<>]*)")
_PARAMETER = re.compile(
    rf"(?i)(?P<name>(?<![^&])(?:[\w.-]*(?:{_SECRET_WORDS}|token|signature|credential)"
    r"|key|pwd|pass|auth|sig|jwt)=)(?P<value>[^&]+)"
)
"""A secret in a URL's query."""
_KEYWORD = re.compile(
    rf"(?i)(?P<name>(?<![^\s;,\"'])(?:[\w.-]*(?:{_SECRET_WORDS}|(?:api|access|auth)[_-]?token)"
    r"|-*token|pwd)(?: ?= ?(?![\w-]+=\w)|=))"
    r"(?P<value>'(?:\\.|[^'\\])*'|\"[^\"]*\"|\{(?:\}\}|[^}])*\}|[^\s;]+)"
)
"""A secret in a connection string, such as libpq's or ODBC's, or in a flag."""
_SECRET_AXIS = re.compile(
    r"(?i)(?:env|opt)\..*(?:(?:TOKEN|SECRETS?|PASS(?:WORD|WD|PHRASE)|CREDENTIALS?|APIKEY)"
    r"|(?<=[._-])(?:KEY|PASS|PWD|PAT|AUTH|AUTHORIZATION|COOKIE))\d*(?:[_-].*)?"
)
_SETTING = re.compile(r"(?i)|\d{1,3}|true|false|yes|no|on|off|none|auto")
"""Values that are no secret, whatever their variable is called."""
_TOKEN = re.compile(r"(?:gh[a-z]_|github_pat_|glpat-|hf_|sk-|pypi-|xox.-)[\w-]{20,}|AKIA\w{16}")
_LOGIN = re.compile(r"(?:[A-Za-z][a-z]{0,11}[0-9]{0,2}(?:[._-]|$)){0,3}")
_TOKEN_WORD = re.compile(r"token|secret|passw|key|^(?:gh[a-z]|glpat|hf|sk|pypi)[_-]", re.IGNORECASE)
_LONGEST_LOGIN = 19


def withhold(text: str) -> str:
    """Return `text` with a fingerprint in place of each URL's password or token."""

    def public(found: re.Match[str]) -> str:
        login = _is_login(found["user"])
        if (login and not found["password"]) or is_withheld(f"/{found[0]}"):
            return found[0]
        mark = f"withheld-{fingerprint(found[0], without_credentials(text))}@"
        return f"{found['user']}:{mark}" if login else mark

    def query(found: re.Match[str]) -> str:
        return f"{found['url']}?{_withhold_named(_PARAMETER, found['query'], text)}"

    return _QUERY.sub(query, _USERINFO.sub(public, text))


def withhold_argument(text: str) -> str:
    """Return `text` as `withhold` does, and with a fingerprint in each `password=VALUE`."""
    return _withhold_named(_KEYWORD, withhold(text), text)


def _withhold_named(pattern: re.Pattern[str], text: str, whole: str) -> str:
    def public(found: re.Match[str]) -> str:
        if not _is_secret(found["value"]):
            return found[0]
        return f"{found['name']}withheld-{fingerprint(found['value'], public_part(whole))}"

    return pattern.sub(public, text)


def _is_secret(value: str) -> bool:
    return not (_SETTING.fullmatch(value.strip("'\"")) or is_withheld(value))


def without_url_secrets(text: str) -> str:
    """Remove the user, the password and the query's tokens from every URL in `text`."""

    def query(found: re.Match[str]) -> str:
        if not _PARAMETER.search(found["query"]):
            return found[0]
        kept = [each for each in found["query"].split("&") if not _PARAMETER.match(each)]
        return f"{found['url']}?{'&'.join(kept)}" if kept else found["url"]

    return _QUERY.sub(query, without_credentials(text))


def public_part(text: str) -> str:
    """Return what a text has in common with its withheld form."""
    return _KEYWORD.sub(r"\g<name>", without_url_secrets(text))


def secrets_within(text: str) -> list[str]:
    """Return the passwords and tokens in a URL or a connection string, as written and decoded.

    One that is also in the public part, as in `postgres://me:postgres@host`, is left out.
    """
    found = []
    for login in _USERINFO.finditer(text):
        found += [login["password"] or "", "" if _is_login(login["user"]) else login["user"]]
    named = [it for url in _QUERY.finditer(text) for it in _PARAMETER.finditer(url["query"])]
    values = [each["value"] for each in (*named, *_KEYWORD.finditer(text))]
    found += [it[1:-1] if it[0] in "'\"{" else it for it in values if _is_secret(it)]
    words = re.findall(r"\w+", withhold_argument(text)) if found else []
    forms = dict.fromkeys(form for each in found for form in (each, unquote(each)))
    return [each for each in forms if each and each not in words and "withheld-" not in each]


def secrets_behind(public: str, original: str) -> list[str]:
    """Return what a value's spelling in cell ids leaves out of it."""
    if public == original:
        return []
    return [original] if is_fingerprint(public) else secrets_within(original)


def withhold_value(axis: str, value: str) -> str:
    """Return an axis's value as `withhold_argument` does, or a fingerprint if all is secret.

    It is, if its variable is named like a secret or it has the form of a well-known token.
    """
    is_secret = _SECRET_AXIS.fullmatch(axis) or _TOKEN.fullmatch(value)
    if is_secret and not _SETTING.fullmatch(value) and not is_withheld(value):
        return f"withheld-{fingerprint(value, axis)}"
    return withhold_argument(value)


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


def is_fingerprint(value: str) -> bool:
    """Whether all of a value was withheld."""
    return _FINGERPRINT.fullmatch(value) is not None


def _is_login(user: str) -> bool:
    """Whether a URL's user is a few short words, like `alice` or `ci-bot2`, and so no token."""
    plain = len(user) <= _LONGEST_LOGIN and _LOGIN.fullmatch(user) is not None
    return plain and not _TOKEN_WORD.search(user)


@lru_cache(maxsize=4096)
def fingerprint(secret: str, salt: str) -> str:
    """Return a slow, salted hash, so that guessing a password from a published id is costly."""
    return hashlib.scrypt(
        secret.encode(errors="replace"), salt=salt.encode(errors="replace"), n=1 << 14, r=8, p=1
    ).hex()[:8]
