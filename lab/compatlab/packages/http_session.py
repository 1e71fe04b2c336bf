"""The lab's one set-up of requests. It is slow to import, so import it where it is used."""

import os

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry


def session(retries: int = 2, *, repeats_posts: bool = False) -> requests.Session:
    """Returns a session that asks a busy server again, and at last returns what it answered.

    A server that does not answer is asked only twice. Like uv, it trusts `SSL_CERT_FILE`.
    """
    retry = Retry(
        total=retries,
        connect=min(retries, 1),
        read=min(retries, 1),
        status_forcelist=(408, 429, *range(500, 600)),
        allowed_methods=None if repeats_posts else Retry.DEFAULT_ALLOWED_METHODS,
        backoff_factor=0.5,
        retry_after_max=10,
        raise_on_status=False,
    )
    made = requests.Session()
    made.verify = os.environ.get("SSL_CERT_FILE") or True
    for scheme in ("http://", "https://"):
        made.mount(scheme, HTTPAdapter(max_retries=retry, pool_maxsize=32))
    return made
