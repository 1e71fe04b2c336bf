"""Every kind of package value, through uv and an index of the test's own."""

import shutil

import pytest

import refrt_parts
from compatlab.packages.index_settings import read_config
from indexes import Index, git, make_project, make_repository
from labs import make_wheel
from support import need

NEEDS_CLANG = """
#include <stdio.h>
#if !defined(__clang__) && defined(STRICT)
#error this release needs clang
#endif
int main(void) { return printf("%s", __VERSION__) < 0; }
"""


def versions(results, name="thing"):
    return {key: each.measured.get(f"pkg.{name}") for key, each in results.items()}


def test_a_range_holds_yanked_releases_and_latest_does_not(index, tried):
    for version in ("0.9", "1.0", "1.2rc1", "1.10", "2.1rc1"):
        index.wheel("thing", version)
    for version in ("1.2", "2.0"):
        index.wheel("thing", version, yanked=True)
    results = tried("import thing", "-a", "pkg.Thing=1.0..1.10,latest")
    assert versions(results) == {"1.0": "1.0", "1.2": "1.2", "1.10": "1.10", "latest": "1.10"}


@pytest.mark.slow
def test_a_new_release_of_a_dependency_is_never_missed(index, tried):
    index.wheel("thing", "1.0", requires=["dep"])
    for version in ("1.0", "2.0"):
        index.wheel("dep", version)
        assert versions(tried("", "-a", "pkg.thing=1.0"), "dep") == {"1.0": version}


@pytest.mark.slow
def test_dependencies_as_of_a_date_or_of_each_release(index, tried):
    for year in (2020, 2021, 2022):
        index.wheel("dep", f"{year}.0", date=f"{year}-03-01")
        index.wheel("thing", str(year), requires=["dep"], date=f"{year}-06-01")
    flags = ("-a", "pkg.thing=2020,2021", "--as-of")
    assert versions(tried("", *flags, "release"), "dep") == {"2020": "2020.0", "2021": "2021.0"}
    assert set(versions(tried("", *flags, "2021-03-01"), "dep").values()) == {"2021.0"}


@pytest.mark.slow
def test_latest_is_the_newest_release_on_the_day(lab, index, tried):
    for year in (2020, 2021, 2022):
        index.wheel("thing", str(year), date=f"{year}-06-01")
    flags = ("-a", "pkg.thing=latest", "--as-of")
    for as_of, newest in {"2021-06-01": "2021", "2021-05-31": "2020", "release": "2022"}.items():
        assert versions(tried("", *flags, as_of), "thing") == {"latest": newest}
    assert list(tried("", "-a", "pkg.thing=2020..latest", "--as-of", "2021-12-31")) == [
        "2020",
        "2021",
    ]
    refused = lab.cli("try", "repro.py", *flags, "2019-01-01", code=2).stderr
    assert "no release as of 2019-01-01; the first is of 2020-06-01" in refused


@pytest.mark.slow
def test_each_case_has_the_latest_of_its_own_date(lab, index):
    for year in (2020, 2021, 2022):
        index.wheel("thing", str(year), date=f"{year}-06-01")
    lab.case("now", "", subject='axes = ["pkg.thing"]')
    lab.case("then", "", top="as_of = 2020-12-31", subject='axes = ["pkg.thing"]')

    def installed(*flags):
        return {each.case: each.measured["pkg.thing"] for each in lab.run(*flags).values()}

    assert installed() == {"now": "2022", "then": "2020"}
    assert installed("--as-of", "2021-12-31") == {"now": "2021", "then": "2021"}
    lab.cli("plan", "--out", "plan.json")
    refused = lab.cli("run", "--plan", "plan.json", "--as-of", "2021-12-31", code=2).stderr
    assert "give --as-of to `compatlab plan`" in refused


def test_the_kinds_of_install_failure_are_told_apart(index, tried):
    for version in ("1.0", "2.0"):
        index.wheel("dep", version)
    index.wheel("other", "1.0", requires=["dep>=2"])
    index.wheel("thing", "2", tag="cp27-cp27m-win32")
    index.wheel("thing", "3", python=">=4")
    index.sdist("thing", "4")
    index.wheel("thing", "5", requires=["dep<2"])
    index.wheel("thing", "6", requires=["other<1"])
    index.wheel("thing", "7", requires=["absent"])
    index.wheel("thing", "8")
    (index.folder / "thing-8-py3-none-any.whl").unlink()
    index.wheel("thing", "9")
    results = tried("", "-a", "pkg.thing=1,2,3,4,5,6,7,8,9", "--with", "other==1.0", code=3)
    assert {key: each.reason or each.status for key, each in results.items()} == {
        "1": "no-release",
        **dict.fromkeys("24", "no-wheel"),
        "3": "unsupported",
        **dict.fromkeys("56", "conflict"),
        "7": "no-release",
        "8": "network",
        "9": "pass",
    }


def test_an_index_that_is_down_is_the_network(index, tried, tmp_path, monkeypatch):
    with Index(tmp_path / "gone").served() as gone:
        monkeypatch.setenv("PIP_INDEX_URL", gone.url)
    results = tried("", "-a", "pkg.thing=1.0,latest,2.0..3.0", code=3)
    assert [each.reason for each in results.values()] == ["network"] * 3


@pytest.mark.slow
def test_a_source_build_uses_the_cells_compiler_and_can_be_the_bug(index, tried, lab):
    need(shutil.which("gcc"), "gcc")
    clang = refrt_parts.clang(19)[0]
    lab.env["PATH"] = f"{clang.rpartition('/')[0]}:/usr/bin:/bin"
    index.sdist("thing", "1.0", NEEDS_CLANG)
    index.sdist("thing", "2.0", "#define STRICT" + NEEDS_CLANG)
    script = "import thing; print(thing.BUILT_BY)"
    flags = ("-a", "pkg.thing=1.0,2.0", "--build", "thing")
    tried(script, *flags, "-a", "cc=clang-19")  # what this leaves in the cache must not serve gcc
    results = tried(script, *flags, "-a", "cc=clang-19,gcc", code=1)
    assert "Clang" in lab.output(results["clang-19 1.0"])
    assert "Clang" not in lab.output(results["gcc 1.0"])
    failed = results["gcc 2.0"]
    assert (failed.status, failed.phase) == ("fail", "build")
    assert failed.signature == "error: #error this release needs clang"


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["-apkg.thing=./checkout", "--with=thing @ {url}"])
def test_a_local_path_is_built_anew_after_an_edit_and_left_untouched(index, tried, lab, flag):
    project = make_project(lab.root / "checkout", "thing", "1.0", "GOOD = False")
    before = sorted(project.iterdir())
    script = "import thing; assert thing.GOOD"
    tried(script, flag.format(url=project.as_uri()), code=1)
    (project / "module.py").write_text("GOOD = True")
    tried(script, flag.format(url=project.as_uri()))
    assert sorted(project.iterdir()) == before


def test_a_wheel_that_is_built_again_under_its_old_name_is_installed_again(index, tried, tmp_path):
    for good, code in [(False, 1), (True, 0)]:
        url = make_wheel(tmp_path, "thing", "1.0", f"GOOD = {good}").as_uri()
        tried("import thing; assert thing.GOOD", "-a", f"pkg.thing={url}", code=code)


@pytest.mark.parametrize("beside", [(), ("-a", "pkg.thing=./checkout")])
def test_a_path_to_another_package_is_no_release_of_this_one(index, tried, lab, beside):
    make_project(lab.root / "checkout", "thing", "1.0")
    (result,) = tried("", "-a", "pkg.other=./checkout", *beside, code=3).values()
    assert result.reason == "no-release"


@pytest.mark.slow
def test_a_git_url_follows_its_tag_its_commit_or_its_branch(index, tried, lab, tmp_path):
    folder = tmp_path / "repository"
    first, second, third = make_repository(folder, "thing", ["", "", ""])
    git(folder, "branch", "old", second)
    url = f"git+{folder.as_uri()}"
    results = tried("import thing", "-a", f"pkg.thing={url}@v0,{url}@old,{url},{url}@{first[:9]}")
    commits = [each.measured["source.thing"][:9] for each in results.values()]
    assert commits == [each[:9] for each in (first, second, third, first)]
    refused = lab.cli("try", "repro.py", "-a", f"pkg.thing={url}@v9", code=2)
    assert "has no branch or tag v9" in refused.stderr


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["pip.conf", "uv.toml", "UV_INDEX_URL", "PIP_FIND_LINKS"])
def test_releases_come_from_the_users_index(index, tried, lab, monkeypatch, setting):
    index.wheel("thing", "1.0")
    index.password = "s3cret-word"
    url = index.url.replace("//", f"//me:{index.password}@")
    monkeypatch.delenv("PIP_INDEX_URL")
    if setting == "pip.conf":
        lab.env["PIP_CONFIG_FILE"] = str(lab.write(setting, f"[global]\nindex-url = {url}"))
        lab.env["PIP_EXTRA_INDEX_URL"] = (lab.root / "empty").as_uri()
    elif setting == "uv.toml":
        monkeypatch.delenv("UV_NO_CONFIG")
        lab.write(setting, f'[[index]]\nname = "own"\nurl = "{index.url}"\ndefault = true')
        lab.env |= {"UV_INDEX_OWN_USERNAME": "me", "UV_INDEX_OWN_PASSWORD": index.password}
    elif setting == "UV_INDEX_URL":
        lab.env[setting] = url
    else:
        lab.env |= {setting: str(index.folder), "PIP_NO_INDEX": "1"}
    assert versions(tried("import thing", "-a", "pkg.thing=latest")) == {"latest": "1.0"}
    stored = [path for path in lab.store.rglob("*") if path.is_file()]
    assert not any(index.password.encode() in path.read_bytes() for path in stored)


def test_uvs_settings_come_before_pips(index, monkeypatch, tmp_path):
    monkeypatch.delenv("UV_NO_CONFIG")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert read_config().default == index.url
    (tmp_path / "pyproject.toml").write_text('[tool.uv]\nindex-url = "./project-index"')
    monkeypatch.chdir(index.folder)
    assert read_config().default == (tmp_path / "project-index").as_uri()
