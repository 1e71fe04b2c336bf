"""Releases without wheels, builds and their dependencies, and files replaced under one name."""

import hashlib
import os

import pytest

from compatlab.packages.urls import with_credentials
from indexes import git, make_project, value_in
from labs import make_wheel

NEEDS_OLD_TOOL = "import tool; assert tool.VERSION < '3'; print('TOOL =', repr(tool.VERSION))"
ELSEWHERE = "cp27-cp27m-win32"


def test_a_dependency_that_has_only_source_is_built_and_nothing_goes_back(index, provided):
    index.wheel("words", "1")
    index.wheel("words", "2", requires=["options"])
    index.sdist("options", "1")
    environment = provided("words")
    assert (environment.measured["pkg.words"], environment.measured["pkg.options"]) == ("2", "1")
    assert environment.notes == ("options 1 has no wheel, so it was built from source",)


def test_a_compiled_release_without_a_fitting_wheel_names_the_flag_that_helps(index, provided):
    index.wheel("fast", "1")
    index.wheel("fast", "2", tag=ELSEWHERE)
    index.sdist("fast", "2")
    for blocked in (provided("fast"), provided(fast="2")):
        assert blocked.reason == "no-wheel"
        assert "fast 2" in blocked.summary
        assert blocked.summary.endswith("add --build fast")
    assert provided("fast", build=("fast",)).measured["pkg.fast"] == "2"


def test_a_failed_build_is_a_result_only_where_it_was_asked_for(index, provided):
    index.wheel("broken", "1")
    index.sdist("broken", "2", hook="raise SystemExit('no such header')")
    blocked = provided("broken")
    assert (blocked.reason, blocked.summary.endswith("--build broken")) == ("no-wheel", True)
    assert "no such header" in blocked.output
    assert provided("broken", build=("broken",)).status == "fail"


@pytest.mark.slow
@pytest.mark.parametrize("has_wheels", [False, True], ids=["built to resolve", "built to install"])
def test_build_dependencies_follow_the_date_and_the_axes(index, provided, has_wheels):
    index.wheel("tool", "1", date="2021-01-01")
    index.wheel("tool", "2", date="2022-01-01")
    index.sdist("thing", "1", hook=NEEDS_OLD_TOOL, build_requires=["tool"])
    if has_wheels:
        index.wheel("thing", "1", tag=ELSEWHERE)

    def built(**given):
        result = provided(thing="1", build=("thing",), **given)
        passed = hasattr(result, "python")
        assert not passed or value_in(result, "thing", "TOOL") == result.measured["build.tool"]
        return passed, result.measured["build.tool"]

    assert built() == (True, "2")
    index.wheel("tool", "3", date="2023-01-01")
    assert built() == (False, "3")
    assert built(as_of="2021-06-01") == (True, "1")
    assert built(tool="2") == (True, "2")
    assert built(tool="3") == (False, "3")


def test_an_axis_that_the_build_excludes_is_not_forced_on_it_and_the_wheel_is_kept(
    index, provided, tmp_path
):
    for version in "12":
        index.wheel("tool", version, requires=["helper"])
    index.wheel("helper", "7")
    hook = f"open({str(tmp_path / 'builds')!r}, 'a').write('.')"
    project = make_project(tmp_path / "p", "thing", "1", hook=hook, build_requires=["tool>=2"])
    with (project / "pyproject.toml").open("a") as file:  # so that resolving needs no build
        file.write('[project]\nname = "thing"\nversion = "1"\n')
    first = provided(thing=project, tool="1")
    assert (first.measured["pkg.tool"], first.measured["build.tool"]) == ("1", "2")
    assert first.measured["build.helper"] == "7"
    assert "exclude this pkg.tool" in first.notes[0]
    assert provided(thing=project, tool="1") == first
    assert (tmp_path / "builds").read_text() == "."


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheels", "find-links", "index", "index with hashes", "url"])
def test_a_wheel_that_is_replaced_under_its_name_is_noticed(index, provided, monkeypatch, way):
    index.wheel("thing", "1.dev0")
    given = {"thing": "1.dev0"}
    if way == "wheels":
        given["wheels"] = str(index.folder)
    elif way == "find-links":
        monkeypatch.setenv("PIP_FIND_LINKS", str(index.folder))
        monkeypatch.setenv("PIP_NO_INDEX", "1")
    elif way == "url":
        given["thing"] = index.url.replace("simple", "thing-1.dev0-py3-none-any.whl")
    identities = set()
    for number in (1, 2):
        path = make_wheel(index.folder, "thing", "1.dev0", f"BUILD = {number}")
        os.utime(path, (10**9, 10**9))  # neither its size nor its date gives it away
        if way == "index with hashes":
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
            index.files["thing"][0]["hashes"] = {"sha256": digest}
        environment = provided(**given)
        assert value_in(environment, "thing", "BUILD") == str(number)
        identities.add(environment.identity)
    assert len(identities) == 2


def test_a_projects_python_and_its_pins_are_told_apart(index, provided, tmp_path):
    for version in "12":
        index.wheel("dep", version)
    path = make_project(tmp_path / "project", "thing", "1") / "pyproject.toml"
    start = path.read_text() + '[project]\nname = "thing"\nversion = "1"\n'
    path.write_text(start + 'requires-python = ">=3.99,<4"')
    blocked = provided(thing=path.parent)
    assert (blocked.status, blocked.summary) == ("unsupported", "thing 1 needs Python >=3.99,<4")
    path.write_text(start + 'dependencies = ["dep>=2"]')
    assert provided(thing=path.parent, dep="1").reason == "conflict"
    path.write_text(start + 'dependencies = ["dep>=3"]')
    assert provided(thing=path.parent).reason == "no-release"


def test_a_build_gets_generated_sources_and_sees_a_clean_checkout(index, provided, tmp_path):
    hook = """if True:
        import os, subprocess, _version
        described = subprocess.check_output(["git", "describe", "--tags", "--dirty"], text=True)
        print("SEEN =", repr([described.strip(), os.path.exists("cases")]))
    """
    project = make_project(tmp_path / "project", "thing", "1", hook=hook)
    (project / "cases/bug").mkdir(parents=True)
    (project / ".gitignore").write_text("_version.py\n.env\n")
    for name in ("_version.py", ".env", "cases/bug/case.toml"):
        (project / name).touch()
    for command in ("init", "add .", "commit -m First", "tag v1"):
        git(project, *command.split())
    environment = provided(thing=project)
    assert value_in(environment, "thing", "SEEN") == "['v1', False]"
    assert environment.notes == ("thing was built without .env",)


def test_credentials_go_only_to_the_repository_that_they_were_given_for():
    given = {"git+https://host/org/lib@v1": "git+https://me:pw@host/org/lib@v1"}
    private = with_credentials("git+https://host/org/lib@abc#subdirectory=x", given)
    assert private == "git+https://me:pw@host/org/lib@abc#subdirectory=x"
    for other in ("git+https://host/org/lib-fork@v1", "git+https://host/org/lib/inner"):
        assert with_credentials(other, given) == other


def test_a_wheels_url_keeps_its_credentials_up_to_the_download(index, provided):
    index.wheel("thing", "1")
    index.password = "s3cret"
    url = index.url.replace("//", "//me:s3cret@").replace("simple", "thing-1-py3-none-any.whl")
    assert provided(thing=url).measured["pkg.thing"] == "1"
