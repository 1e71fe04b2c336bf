"""A slow suite's tests go to xdist's workers, and end as they do in one process."""

import pytest

from projects import Project, write_wheels

pytestmark = pytest.mark.slow

SLOW = """
    import os, time, demo, pytest
    @pytest.mark.xdist_group("all")
    def test_grouped(): pass
    @pytest.mark.parametrize("number", range(60))
    def test_slow(number):
        assert "site-packages" in demo.__file__
        with open({log!r}, "a") as log:
            print(os.environ.get("PYTEST_XDIST_WORKER", "plain"), file=log)
        if number == 0: time.sleep(1.1)
    @pytest.mark.xdist_group("all")
    def test_grouped_too(): pass
    """


@pytest.fixture
def project(tmp_path):
    (tmp_path / "wheels").mkdir()
    made = Project(tmp_path / "demo", write_wheels(tmp_path / "wheels", "pytest-xdist", "execnet"))
    made.write("pytest.ini", "[pytest]\naddopts = -n auto --dist loadgroup\nfilterwarnings = error")
    made.log = tmp_path / "processes"
    made.write("test_a.py", SLOW.format(log=str(made.log)))
    return made


def check(project, jobs=2, code=1):
    """Returns the cell's result, and the names of the processes that ran the slow tests."""
    project.log.write_text("")
    (result,) = project.check("--no-bounds", "-j", str(jobs), code=code)["results"]
    return result, set(project.log.read_text().split())


def test_a_slow_cell_is_spread_and_each_test_ends_as_in_one_process(project):
    project.write(
        "test_b.py",
        """
        import os, pytest
        WORKER = "PYTEST_XDIST_WORKER" in os.environ
        def test_fails(): assert 1 == 2
        def test_only_alone(): assert not WORKER
        """,
    )
    project.write(
        "test_c.py",
        """
        import os, pytest
        @pytest.mark.skipif("PYTEST_XDIST_WORKER" in os.environ, reason="not with xdist")
        def test_serial(): pass
        @pytest.mark.xfail
        def test_known(): assert 0
        """,
    )
    (spread, workers), (plain, alone) = check(project), check(project, jobs=1)
    assert (workers, alone) == ({"plain", "gw0", "gw1"}, {"plain"})
    assert spread["test_counts"] == {"passed": 64, "failed": 1, "skipped": 1}
    for key in ("status", "tests", "failed_tests", "skip_reasons"):
        assert spread[key] == plain[key]
    assert spread["notes"][0] == "60 of the tests ran side by side, with xdist"
    assert "test_b.py::test_only_alone failed with xdist" in spread["notes"][-1]


def test_it_passes_without_a_further_process_and_spreads_only_if_asked(project):
    result, workers = check(project, code=0)
    assert result["notes"] == ["60 of the tests ran side by side, with xdist"]
    assert len(project.log.read_text().split()) == 60
    assert workers == {"plain", "gw0", "gw1"}
    project.write("pytest.ini", "[pytest]\nrequired_plugins = pytest-xdist")
    assert check(project, code=0)[1] == {"plain"}


@pytest.mark.parametrize(
    ("body", "blamed"),
    [("os.abort()", "test_b.py::test_b"), ("atexit.register(os.abort)", "(session)")],
)
def test_a_crash_in_a_worker_is_named(project, body, blamed):
    project.write("test_b.py", f"import atexit, os\ndef test_b(): {body}")
    result, _ = check(project)
    assert result["status"] == "crash"
    assert [each["id"] for each in result["failed_tests"]] == [blamed]
