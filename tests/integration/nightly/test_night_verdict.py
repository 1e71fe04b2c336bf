"""What turns a night red, and what its summary says of the rest."""

import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from compatlab.authoring.init import scaffold
from indexes import Index

JOB = '[[jobs]]\nhost = "mac"\nrunner = "macos-15"\n'
PREDICTED = '[[known]]\nsubject = "s"\nmatches = "predicted"\nreported = true\n'


def night(lab, *flags):
    """The exit codes of the job `mac` and of `publish`, and the summary."""
    subprocess.run(["git", "init", "-q", "--bare", lab.root / "remote.git"], check=True)
    lab.cli("jobs", "--out", "night", "--run-id", "n")
    job = ("--plan", "night/plans/mac.json", "--host-label", "mac", "--run-id", "n")
    ran = lab.cli("run", *job, "--store", "night", *flags, code=None)
    published = lab.cli("publish", "night", "--remote", "remote.git", "--summary", "s", code=None)
    return ran.returncode, published.returncode, (lab.root / "s").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("job", "entry", "script", "code"),
    [
        ("", "", "", 1),
        ("advisory = true", "", "", 0),
        ("advisory = true", "when = { os = 'plan9' }", "assert False", 0),
        ("", "advisory = true", "assert False", 0),
        ("", "advisory = true\nwhen = { os = 'plan9' }", "assert False", 1),
    ],
    ids=["only reported", "job: fixed", "job: unexpected", "entry: changed", "entry: elsewhere"],
)
def test_a_wrong_prediction_is_red_unless_it_is_advisory(lab, job, entry, script, code):
    lab.profile(JOB + job, name="nightly")
    lab.case("c", script, known=PREDICTED + entry)
    *codes, summary = night(lab)
    assert codes == [code, code]
    assert ("`mac` has 1 advisory surprise" in summary) == (code == 0)
    assert ("### Advisory\n\n- `mac`, " in summary) == (code == 0)


def test_a_subject_with_no_known_failure_counts_in_an_advisory_job(lab):
    lab.profile(JOB + "advisory = true", name="nightly")
    lab.case("c", "", subject='[subjects.sound]\ncommand = ["false"]', known=PREDICTED)
    *codes, summary = night(lab)
    assert codes == [1, 1]
    assert "- `mac`, fixed: `c/s[]`" in summary and "`mac`, unexpected" not in summary


def test_an_advisory_job_that_went_as_predicted_is_called_confirmed(lab):
    lab.profile(JOB + "advisory = true", name="nightly")
    lab.case("c", "raise SystemExit('predicted')", known=PREDICTED)
    *codes, summary = night(lab)
    assert codes == [0, 0] and "`mac` is confirmed" in summary


@pytest.fixture
def pip_index(lab, monkeypatch, own_cache):
    """Sets the only index that the lab knows."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    lab.env |= {"PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1", "NO_PROXY": "127.0.0.1"}
    return lambda url: lab.env.update(PIP_INDEX_URL=url)


def test_a_new_labs_night_is_green_but_loud_when_packages_drop_a_python(lab, tmp_path, pip_index):
    scaffold(lab.root, "file:///unused")
    shutil.rmtree(lab.root / "cases/example")
    written = (lab.root / "matrix/nightly.toml").read_text().partition("[axes]")[0]
    lab.profile(written + JOB, name="nightly")
    index = Index(tmp_path / "index")
    for name in ("kept", "declared", "unbuilt"):
        index.wheel(name, "1.0")
        lab.case(name, f"import {name}", subject=f'axes = ["pkg.{name}"]')
    index.wheel("declared", "2.0", python=f">=3.{sys.version_info.minor + 1}")
    index.wheel("unbuilt", "2.0", tag=f"cp3{sys.version_info.minor + 1}-none-any")
    with index.served():
        pip_index(index.url)
        *codes, summary = night(lab)
    assert codes == [0, 0]
    assert "> [!WARNING]\n> `mac` did not run 2 of its 3 cells" in summary


class Overloaded(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(503)


@pytest.mark.slow
def test_no_plan_is_written_while_the_index_is_down(lab, pip_index):
    lab.profile(JOB, name="nightly")
    lab.case("c", "", subject='axes = ["pkg.lib"]')
    with HTTPServer(("127.0.0.1", 0), Overloaded) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        pip_index(f"http://127.0.0.1:{server.server_port}/simple")
        done = lab.cli("jobs", "--out", "night", "--run-id", "n", code=3)
        server.shutdown()
    assert "pkg.lib=latest" in done.stderr and "503" in done.stderr
    assert not done.stdout and not (lab.root / "night").exists()
