"""What `compatlab deploy` says when Pages does not do as asked. test_nightly.py has good nights."""

import subprocess

import pytest

from compatlab.errors import BadInput, LabError
from compatlab.nightly.github_pages import deploy
from github_pages import serving_pages


@pytest.fixture
def pages(tmp_path, monkeypatch):
    git = ["git", "-C", tmp_path, "-c", "user.name=t", "-c", "user.email=t@t.invalid"]
    subprocess.run([*git, "init", "-q", "--initial-branch=history"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m."], check=True)
    (tmp_path / "data.json").write_text('{"runs": [{"id": "tonight"}]}')
    with serving_pages(tmp_path, lambda number: tmp_path) as server:
        for name, value in server.variables.items():
            monkeypatch.setenv(name, value)
        yield server


def test_it_waits_for_a_deployment_that_is_not_found_at_first(pages, tmp_path):
    pages.statuses = [None, "succeed"]
    assert deploy(tmp_path, "tonight", 1, "history", 60) == f"{pages.url}/lab/"


def test_a_dropped_deployment_fails_although_the_old_site_names_the_run(pages, tmp_path):
    deploy(tmp_path, "tonight", 1, "history", 0)
    (tmp_path / "data.json").write_text('{"runs": [{"id": "tonight", "counts": {"pass": 1}}]}')
    with pytest.raises(LabError, match=r"does not show the run tonight: its data\.json is not"):
        deploy(tmp_path, "tonight", 2, "history", 0)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"site": None}, "404 .* set the source of Pages"),
        ({"statuses": ["deployment_content_failed"]}, "did not deploy.*deployment_content_failed"),
        ({"statuses": ["deployment_queued"]}, "status is deployment_queued"),
    ],
)
def test_failures_of_pages_are_named(pages, tmp_path, changes, said):
    vars(pages).update(changes)
    with pytest.raises(LabError, match=said):
        deploy(tmp_path, "tonight", 1, "history", 0)


def test_a_site_behind_a_login_is_deployed_and_said_to_be_unchecked(pages, tmp_path, caplog):
    pages.site["public"] = False
    deploy(tmp_path, "tonight", 1, "history", 0)
    assert pages.served and "was not checked" in caplog.text


def test_nothing_is_deployed_without_the_run_or_outside_a_job(pages, tmp_path, monkeypatch):
    with pytest.raises(BadInput, match="lacks the run tomorrow"):
        deploy(tmp_path, "tomorrow", 1, "history", 0)
    monkeypatch.delenv("ACTIONS_ID_TOKEN_REQUEST_URL")
    with pytest.raises(BadInput, match="id-token: write"):
        deploy(tmp_path, "tonight", 1, "history", 0)
    assert pages.served is None
