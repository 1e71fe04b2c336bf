"""Deploys a site to GitHub Pages, and checks that Pages serves it."""

import logging
import os
import time
from pathlib import Path
from typing import TypeVar

import msgspec
import requests
from msgspec import Struct

from compatlab.errors import BadInput, LabError
from compatlab.packages import http_session

log = logging.getLogger(__name__)

_Answer = TypeVar("_Answer", bound=Struct)
_Body = dict[str, str | int] | None
_REQUEST_SECONDS = 30
_LONGEST_PAUSE = 15.0
_FAILED = (
    "deployment_failed",
    "deployment_content_failed",
    "deployment_cancelled",
    "deployment_lost",
)


class _Id(Struct):
    id: str | int


class _Data(Struct):
    runs: list[_Id]


class _Site(Struct):
    html_url: str
    public: bool = True


class _Commit(Struct):
    sha: str


class _Ref(Struct):
    object: _Commit


class _Token(Struct):
    value: str


class _Progress(Struct):
    status: str = ""


def deploy(site: Path, run_id: str, artifact: int, branch: str, seconds: float) -> str:
    """Deploy `artifact`, an archive of `site`, and return its address once Pages serves it.

    Pages ignores a second deployment of one build version, and takes only a real commit as a
    version. The tip of the history branch is one, and is new whenever the results are.
    """
    data = _data_of_run(site / "data.json", run_id)
    github = _GitHub()
    pages = github.api(
        "pages", _Site, advice="in the repository's settings, set the source of Pages to Actions"
    )
    commit = github.api(
        f"git/ref/heads/{branch}", _Ref, advice="`compatlab publish` makes that branch"
    ).object.sha
    request: _Body = {
        "artifact_id": artifact,
        "pages_build_version": commit,
        "oidc_token": github.oidc(),
    }
    deployment = github.api("pages/deployments", _Id, request)

    url = f"{pages.html_url.rstrip('/')}/"
    deadline, pause = time.monotonic() + seconds, 0.5
    while True:
        try:
            status = github.api(f"pages/deployments/{deployment.id}", _Progress).status
        except LabError as error:  # a new deployment may not be found at first
            status = f"unknown, since {error}"
        if status in _FAILED:
            raise LabError(f"Pages did not deploy the site: {status}; run this job again")
        if status != "succeed":
            problem = f"the deployment's status is {status}"
        elif not pages.public:
            log.warning("%s needs a login, so it was not checked for the run %s", url, run_id)
            return url
        elif not (problem := _difference(f"{url}data.json", data, commit)):
            return url
        if time.monotonic() >= deadline:
            raise LabError(
                f"after {seconds:g} s, {url} does not show the run {run_id}: {problem}. "
                f"The results are safe on the branch {branch}; run this job again"
            )
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


def _data_of_run(path: Path, run_id: str) -> bytes:
    """Return the content of a site's data.json, which must name the run."""
    try:
        content = path.read_bytes()
        runs = msgspec.json.decode(content, type=_Data).runs
    except (OSError, msgspec.DecodeError) as error:
        raise BadInput(f"{path} is not from `compatlab publish`: {error}") from None
    if _Id(run_id) not in runs:
        raise BadInput(f"{path} lacks the run {run_id}; publish that run's stores first")
    return content


def _difference(url: str, wanted: bytes, version: str) -> str:
    """Return why `url` does not serve `wanted`, or nothing if it does.

    All bytes are compared, since a run keeps its id when a repeated job adds results to it.
    """
    try:
        served = http_session.session(0).get(url, params={"v": version}, timeout=_REQUEST_SECONDS)
    except requests.RequestException as error:
        return str(error)
    if not served.ok:
        return f"its data.json gives HTTP {served.status_code}"
    return "" if served.content == wanted else "its data.json is not the one that was deployed"


class _GitHub:
    """A client for the API and the token service that a GitHub Actions job is given."""

    def __init__(self) -> None:
        self._base = f"{_variable('GITHUB_API_URL')}/repos/{_variable('GITHUB_REPOSITORY')}"
        self._token = _variable("GH_TOKEN")
        self._session = http_session.session(6, repeats_posts=True)

    def api(self, path: str, form: type[_Answer], body: _Body = None, advice: str = "") -> _Answer:
        """GET a path of this repository's API, or POST `body` to it. `advice` is for a 404."""
        return self._ask(f"{self._base}/{path}", self._token, form, body, advice)

    def oidc(self) -> str:
        """Return the token that proves to Pages which workflow deploys."""
        url = _variable("ACTIONS_ID_TOKEN_REQUEST_URL")
        return self._ask(url, _variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN"), _Token).value

    def _ask(
        self, url: str, token: str, form: type[_Answer], body: _Body = None, advice: str = ""
    ) -> _Answer:
        try:
            answer = self._session.request(
                "POST" if body else "GET",
                url,
                json=body,
                headers={"Authorization": f"Bearer {token}"},
                timeout=_REQUEST_SECONDS,
            )
            if answer.ok:
                return msgspec.json.decode(answer.content, type=form)
        except (requests.RequestException, msgspec.DecodeError) as error:
            raise LabError(f"no usable answer from {url}: {error}") from None
        said = " ".join(answer.text.split())[:300]
        hint = f"; {advice}" if advice and answer.status_code == 404 else ""
        raise LabError(f"{url} answered HTTP {answer.status_code} {said}{hint}")


def _variable(name: str) -> str:
    if value := os.environ.get(name):
        return value
    raise BadInput(
        f"{name} is not set; deploy from a job of GitHub Actions that has GH_TOKEN and the "
        "permissions `pages: write` and `id-token: write`"
    )
