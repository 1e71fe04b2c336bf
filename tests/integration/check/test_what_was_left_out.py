"""What `check` says of the tests that it did not run, or cannot name."""

import pytest

from projects import Project, write_wheels


@pytest.fixture
def project(tmp_path):
    (tmp_path / "wheels").mkdir()
    return Project(tmp_path / "demo", write_wheels(tmp_path / "wheels"), ["dep>=1.0,<1.9"])


@pytest.mark.slow
def test_skips_empty_files_and_a_missing_pre_release_are_named(project):
    project.write("test_empty.py", "def helper(): pass")
    project.write("test_gpu.py", "import pytest\npytest.importorskip('cupy')")
    project.write(
        "test_a.py",
        """
        import pytest
        def test_a(): pass
        @pytest.mark.skip(reason="too slow")
        def test_b(): pass
        """,
    )
    files = ["test_a.py", "test_empty.py", "test_gpu.py"]
    (result,) = project.check("--", *files, resolution="pre", code=0)["results"]
    assert result["caveats"] == ["test_empty.py gave no test", "no pre-release installed"]
    assert sorted(each[:23] for each in result["skip_reasons"]) == [
        "could not import 'cupy'",
        "too slow",
    ]


@pytest.mark.slow
def test_a_test_with_a_random_id_is_followed_by_its_position(project):
    project.write(
        "test_a.py",
        """
        import os, dep, pytest
        @pytest.mark.parametrize("word", ["fixed", os.urandom(8).hex()])
        def test_new(word): assert word == "fixed" or dep.new
        @pytest.mark.parametrize("word", [os.urandom(8).hex() for _ in "abc"])
        def test_crash(word, request):
            if request.node.callspec.indices["word"] == 1 and not hasattr(dep, "new"): os.abort()
        def test_git(): raise OSError("fatal: not a git repository")
        """,
    )
    checked = project.check("--no-bounds", resolution="lowest,latest")
    assert {(*each["tests"], each["everywhere"]) for each in checked["failures"]} == {
        ("test_a.py::test_new[#1]", False),
        ("test_a.py::test_crash[#1]", False),
        ("test_a.py::test_git", True),
    }
    lowest, _ = checked["results"]
    assert lowest["test_counts"] == {"passed": 3, "failed": 3, "skipped": 0}
    assert any("without .git" in note for note in lowest["notes"])
    alone = project.cli("repro", lowest["cell"], "--test", "test_a.py::test_new[#1]", code=1)
    assert "1 failed" in alone.stdout


@pytest.mark.slow
def test_tests_with_one_id_each_have_their_own_result(project):
    project.write(
        "conftest.py",
        """
        import pytest
        def pytest_pycollect_makeitem(collector, name, obj):
            if name.startswith("test_"):
                return pytest.Function.from_parent(collector, name="same", callobj=obj)
        """,
    )
    project.write("test_a.py", "def test_a(): pass\ndef test_b(): assert 0\ndef test_c(): pass")
    (result,) = project.check("--no-bounds", resolution="latest")["results"]
    assert result["test_counts"] == {"passed": 2, "failed": 1, "skipped": 0}
    assert result["status"] == "fail"
    assert [each["id"] for each in result["failed_tests"]] == ["test_a.py::same[duplicate 2]"]
