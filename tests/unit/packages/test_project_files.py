"""Which files of a local project its build gets."""

import pytest

from compatlab.packages.project_files import STORE_GITIGNORE, project_files
from compatlab.report.dashboard.folder import site_folder
from indexes import git

SOURCES = ["lib/__init__.py", "lib/fast.pyx", "lib/secrets.py", "lib/build/__init__.py"]
LAB = [
    "cases/bug/case.toml",
    "cases/bug/repro.py",
    "matrix/local.toml",
    "compat-lab/cases/bug/case.toml",
    "compat-lab/noxfile.py",
    ".compatlab-reports/site/index.html",
    *(
        f"{store}/{name}"
        for store in ("reports", "docs/results")
        for name in ("runs/1/plan-a.json", "logs/ab/ab.txt", "site/index.html", "snapshots/a.json")
    ),
]
TOOLS = ["env/pyvenv.cfg", "env/lib/x.py", "lib/__pycache__/a.pyc", "lib.egg-info/PKG-INFO"]


def write(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.mark.parametrize("in_git", [False, True])
def test_stores_labs_and_environments_are_not_part_of_a_project(tmp_path, in_git):
    write(tmp_path, [*SOURCES, "reports/summary.md"])
    if in_git:
        git(tmp_path, "init")
    before = project_files(tmp_path, tmp_path / "cache")
    assert before == (tuple(sorted([*SOURCES, "reports/summary.md"])), ())
    write(tmp_path, LAB)
    if in_git:
        git(tmp_path, "add", ".")
    write(tmp_path, [*TOOLS, "cache/entries/x"])
    assert project_files(tmp_path, tmp_path / "cache") == before


@pytest.mark.parametrize(
    "ignores", [STORE_GITIGNORE, STORE_GITIGNORE.replace("\n", "\r\n"), "*.csv"]
)
def test_what_a_run_and_its_dashboard_write_is_no_edit_of_the_project(tmp_path, ignores):
    write(tmp_path, [*SOURCES, "reports/.gitignore", "public/CNAME"])
    (tmp_path / "reports/.gitignore").write_bytes(ignores.encode())
    before = project_files(tmp_path, tmp_path / "cache")
    write(tmp_path, ["reports/runs/1/plan-a.json", "reports/tests/ab/ab.gz"])
    with site_folder(tmp_path / "public") as site:
        site.write("cases/bug.html", "a page")
    assert project_files(tmp_path, tmp_path / "cache") == before


def test_ignored_sources_are_taken_and_products_and_secrets_are_not(tmp_path):
    write(tmp_path, SOURCES)
    (tmp_path / "setup.py").write_text("version = open('VERSION').read()")
    git(tmp_path, "init")
    git(tmp_path, "add", ".")
    (tmp_path / ".git/info").mkdir(exist_ok=True)
    (tmp_path / ".git/info/exclude").write_text("*")
    generated = ["lib/_version.py", "lib/proto/a_pb2.py", "lib/dist/app.js", "VERSION", "table.h"]
    left = ["lib/fast.c", "lib/fast.cpython-311-x86_64-linux-gnu.so", "lib/credentials.json"]
    left += [".env", "lib/server.key", "notes.txt"]
    write(tmp_path, [*generated, *left, "build/lib/old.py", "data/big.csv"])
    files = project_files(tmp_path, tmp_path / "cache")
    assert set(files.taken) == {*SOURCES, "setup.py", *generated}
    assert set(files.left_out) == {*left, "build/", "data/"}


def test_a_project_that_ships_its_cases_keeps_them(tmp_path):
    write(tmp_path, ["cases/bug/case.toml"])
    (tmp_path / "pyproject.toml").write_text('[tool.hatch.build.force-include]\ncases = "x/cases"')
    assert "cases/bug/case.toml" in project_files(tmp_path, tmp_path / "cache").taken
