import pytest

from compatlab.config import native
from compatlab.config.pyproject import read_project
from compatlab.errors import BadInput

CMAKE = "project(a C)\nenable_testing()\n"
PYTHON = '[project]\nname = "a"\nversion = "1"\n'


@pytest.mark.parametrize(
    ("files", "named", "tool"),
    [
        ({"CMakeLists.txt": CMAKE, "test_a.py": ""}, "", "cmake"),
        ({"CMakeLists.txt": "project(a C)", "test_a.py": ""}, "", None),
        ({"CMakeLists.txt": CMAKE, "pyproject.toml": "[tool.black]"}, "", "cmake"),
        ({"CMakeLists.txt": CMAKE, "pyproject.toml": PYTHON}, "", None),
        ({"CMakeLists.txt": CMAKE, "pyproject.toml": PYTHON}, "CMakeLists.txt", "cmake"),
        ({"Cargo.toml": "[package]"}, "", "cargo"),
    ],
)
def test_python_comes_first_unless_the_manifest_is_named(tmp_path, files, named, tool):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert read_project(tmp_path / named).tool == tool


def test_a_member_is_built_from_its_workspace(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "Cargo.toml").write_text('[workspace]\nmembers = ["a"]')
    (tmp_path / "a/Cargo.toml").write_text('[package]\nname = "first"')
    top = read_project(tmp_path / "a").folder
    assert top == tmp_path.resolve()
    assert native.member_named(tmp_path / "a", top) == ("--package", "first")


def test_arguments_are_sorted_by_what_they_are_for():
    assert native.split_arguments("cmake", ["-DA=1", "-R", "-x", "-D", "B=2"]) == (
        ["-DA=1", "-D", "B=2"],
        [],
        ["-R", "-x"],
    )
    assert native.split_arguments("cargo", ["--features=a", "-p", "b", "word"]) == (
        ["--features=a"],
        ["-p", "b"],
        ["word"],
    )
    for wrong in (["-R"], ["--verbose"], ["word"]):
        with pytest.raises(BadInput):
            native.split_arguments("cmake", wrong)
