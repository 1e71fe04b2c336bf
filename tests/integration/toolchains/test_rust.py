"""Rust scripts with real cargo, against a registry in a folder."""

import json
import shutil
import subprocess

import pytest

from registries import Crates
from support import need

HEADER = '---\n[dependencies]\nouter = "1"\n---\n'
CHECK = 'fn main() { assert!(outer::sum() == 2, "a wrong sum"); }\n'
PROJECT = '[package]\nname = "app"\nversion = "0.1.0"\n[dependencies]\nouter = "1"\n'


@pytest.fixture
def crates(lab, tmp_path):
    """`outer` takes any `inner` 1. The yanked 1.2.0 broke it, and 1.4.0 does not compile."""
    need(shutil.which("cc"), "a linker")
    registry = Crates(tmp_path / "crates")
    one, two = "pub fn one() -> i32 { 1 }", "pub fn one() -> i32 { 2 }"
    registry.publish("inner", "1.0.0", one, day="2024-01-01")
    registry.publish("inner", "1.1.0", one, day="2024-02-01")
    registry.publish("inner", "1.2.0", two, day="2024-03-01", yanked=True)
    registry.publish("inner", "1.3.0", two, day="2024-04-01")
    registry.publish("inner", "1.4.0", "", day="2024-05-01", yanked=True)
    source = "pub fn sum() -> i32 { inner::one() + 1 }"
    registry.publish("outer", "1.0.0", source, needs={"inner": "^1"})
    lab.env["CARGO_HOME"] = str(registry.home)
    return registry


def lock_with(inner):
    source = 'source = "registry+https://github.com/rust-lang/crates.io-index"'
    return (
        'version = 3\n[[package]]\nname = "app"\nversion = "0.1.0"\ndependencies = ["outer"]\n'
        f'[[package]]\nname = "inner"\nversion = "{inner}"\n{source}\n'
        f'[[package]]\nname = "outer"\nversion = "1.0.0"\n{source}\ndependencies = ["inner"]\n'
    )


@pytest.mark.slow
def test_an_indirect_crate_is_an_axis_and_the_panic_or_rustcs_error_the_signature(crates, tried):
    axis = "crate.inner=1.1.0,1.2.0,1.4.0,9.0.0"
    results = tried(HEADER + CHECK, "-a", axis, name="repro.rs", code=1)
    good, panics, broken, absent = (results[each] for each in axis[12:].split(","))
    assert (good.status, good.measured["crate.outer"]) == ("pass", "1.0.0")
    assert (panics.phase, panics.measured["crate.inner"]) == ("run", "1.2.0")
    assert panics.signature == "panic: a wrong sum"
    assert broken.phase == "build" and "E0425" in broken.signature
    assert (absent.status, absent.reason) == ("unavailable", "no-release")


def test_a_date_leaves_out_later_crates(crates, tried):
    (result,) = tried(HEADER + CHECK, "-a", "date=2024-02-15", name="repro.rs").values()
    assert result.measured["crate.inner"] == "1.1.0"


@pytest.mark.slow
def test_a_project_keeps_its_lock_unless_an_axis_gives_another(crates, lab):
    lab.write("app/Cargo.toml", b"\xef\xbb\xbf" + PROJECT.replace("\n", "\r\n").encode())
    lab.write("app/src/main.rs", "extern crate outer;\n" + CHECK)
    own = lab.write("app/Cargo.lock", lock_with("1.0.0"))
    lab.write("theirs.lock", lock_with("1.2.0").encode("utf-16"))
    lab.cli("try", "app")
    assert [each.measured["crate.inner"] for each in lab.results().values()] == ["1.0.0"]
    lab.cli("try", "app/src/main.rs", "-a", "lock=theirs.lock", code=1)
    assert [each.measured["crate.inner"] for each in lab.results().values()] == ["1.2.0"]
    assert own.read_text() == lock_with("1.0.0") and not (own.parent / "target").exists()


def test_a_member_of_a_workspace_runs_its_own_tests_in_its_own_folder(crates, lab):
    lab.write("all/Cargo.toml", '[workspace]\nmembers = ["parts/*"]\npackage.version = "0.1.0"')
    for name in ("tool", "core"):
        lab.write(
            f"all/parts/{name}/Cargo.toml",
            f'[package]\nname = "my{name}"\nversion.workspace = true',
        )
    lab.write("all/parts/tool/src/main.rs", "fn main() {}")
    check = 'assert!(!std::path::Path::new("src/lib.rs").exists(), "it ran in the member")'
    lab.write("all/parts/core/src/lib.rs", f"#[test] fn one() {{ {check} }}")
    lab.cli("try", "all/parts/core", code=1)
    assert "it ran in the member" in lab.results()["core/script[]"].signature


def test_a_program_gets_the_variables_of_cargo_run_unless_an_axis_sets_them(crates, lab):
    lab.write("app/Cargo.toml", '[package]\nname = "app"\nversion = "0.3.0"')
    settings = '[env]\nRUST_LOG = "own"\nDATA = { value = "data", relative = true }'
    lab.write("app/.cargo/config.toml", settings)
    lab.write("app/data", "")
    lab.write(
        "app/src/main.rs",
        "fn main() { let var = |name| std::env::var(name).unwrap();"
        ' std::fs::write(var("CARGO_MANIFEST_DIR") + "/data", "new").unwrap();'
        ' for path in ["data".into(), var("DATA")] {'
        ' assert_eq!(std::fs::read(path).unwrap(), b"new") }'
        ' print!("{} {}", var("CARGO_PKG_VERSION"), var("RUST_LOG")) }',
    )
    for flags, printed in (([], "0.3.0 own"), (["-a", "env.RUST_LOG=axis"], "0.3.0 axis")):
        lab.cli("try", "app", *flags)
        assert [lab.output(each) for each in lab.results().values()] == [printed]


def test_each_test_of_a_workspace_starts_in_its_package_and_doctests_get_a_note(crates, lab):
    lab.write("all/Cargo.toml", '[workspace]\nmembers = ["a", "b"]')
    for name in "ab":
        lab.write(f"all/{name}/Cargo.toml", f'[package]\nname = "{name}"\nversion = "0.1.0"')
        test = f'#[test] fn one() {{ std::fs::read("{name}.txt").unwrap(); }}'
        lab.write(f"all/{name}/src/lib.rs", f"//! ```\n//! panic!()\n//! ```\n{test}")
        lab.write(f"all/{name}/{name}.txt", "")
    assert "doctests did not run" in lab.cli("try", "all").stdout
    (result,) = lab.results().values()
    assert lab.output(result).count("1 passed") == 2


def test_an_indirect_crate_comes_from_a_folder_or_a_repository(crates, lab, tried):
    folder = lab.write("fork/Cargo.toml", '[package]\nname = "inner"\nversion = "1.9.0"').parent
    source = lab.write("fork/src/lib.rs", "pub fn one() -> i32 { 1 }")
    git = ["git", "-C", folder, "-c", "user.name=lab", "-c", "user.email=lab@example.org"]
    for command in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run([*git, *command], check=True)
    source.write_text("pub fn one() -> i32 { 7 }")
    url = f"git+{folder.as_uri()}@main"
    results = tried(HEADER + CHECK, "-a", f"crate.inner=./fork,{url}", name="repro.rs", code=1)
    assert results["./fork"].signature == "panic: a wrong sum"
    assert (results[url].status, results[url].measured["crate.inner"]) == ("pass", "1.9.0")


def test_bisect_names_a_yanked_release(crates, lab):
    script = lab.write("repro.rs", HEADER + CHECK)
    done = lab.cli("bisect", script, "--over", "crate.inner=1.0.0..1.3.0", "--json")
    (change,) = json.loads(done.stdout)["changes"]
    assert (change["from"], change["to"]) == ("1.1.0", "1.2.0")


def test_bisect_claims_no_confidence_from_one_failed_build(crates, lab):
    script = lab.write("repro.rs", HEADER + "fn main() { outer::sum(); }")
    said = lab.cli("bisect", script, "--over", "crate.inner=1.3.0..1.4.0").stdout
    assert "A build is not repeated" in said and "1.4.0 failed to build" in said
    assert "confidence" not in said


def test_a_dependency_is_compiled_once_for_two_scripts(crates, lab, tried, tmp_path):
    log = tmp_path / "builds"
    fork = lab.write("fork/Cargo.toml", '[package]\nname = "inner"\nversion = "1.9.0"').parent
    lab.write("fork/src/lib.rs", "pub fn one() -> i32 { 1 }")
    lab.write(
        "fork/build.rs",
        f"fn main() {{ let seen = std::fs::read_to_string({json.dumps(str(log))});"
        f' std::fs::write({json.dumps(str(log))}, seen.unwrap_or_default() + "x").unwrap() }}',
    )
    tried(HEADER + CHECK, "-a", f"crate.inner={fork}", name="first.rs")
    tried(HEADER + "fn main() { panic!() }", "-a", f"crate.inner={fork}", name="next.rs", code=1)
    assert log.read_text() == "x"


def test_an_undeclared_crate_is_broken_set_up_and_not_the_bug(crates, tried):
    (result,) = tried(CHECK, name="repro.rs", code=3).values()
    assert result.status == "error" and "-a crate.outer=latest" in result.signature


@pytest.mark.parametrize(
    ("name", "text", "flags", "said"),
    [
        ("a.rs", "---\n[dependencies\n---\n", [], "not valid TOML"),
        ("a.rs", CHECK, ["-a", "crate.nothing=1.0.0"], "no registry has a crate nothing"),
        ("a.rs", CHECK, ["-a", "rust=1.2"], "from 1.41 on"),
        ("a.py", "pass", ["-a", "crate.inner=1.0.0"], "applies only where the script is a .rs"),
    ],
)
def test_bad_input_is_refused(crates, lab, name, text, flags, said):
    assert said in lab.cli("try", lab.write(name, text), *flags, code=2).stderr


@pytest.mark.slow
def test_why_names_the_indirect_crate_and_saves_the_proof(crates, lab):
    script = lab.write("repro.rs", HEADER + CHECK)
    answer = json.loads(lab.cli("why", script, "--json", "--save", "sum").stdout)
    assert answer["causes"] == [{"axis": "crate.inner", "good": "1.1.0", "bad": "1.2.0"}]
    assert "Cause: inner 1.2.0, a dependency of outer. 1.1.0 passes." in answer["lines"]
    assert sorted(each.status for each in lab.run("sum").values()) == ["fail", "pass"]


@pytest.mark.slow
def test_why_names_the_checks_that_a_release_build_leaves_out(crates, lab):
    script = lab.write("repro.rs", "fn main() { let _ = std::env::args().count() as u8 + 255; }")
    (cause,) = json.loads(lab.cli("why", script, "--json").stdout)["causes"]
    assert (cause["axis"], cause["good"]) == ("env.CARGO_PROFILE_DEV_OVERFLOW_CHECKS", "false")


def test_a_bundle_is_refused_since_it_could_not_build_the_script(lab):
    done = lab.cli("bundle", lab.write("a.rs", "fn main() {}"), "--out", "check.py", code=2)
    assert "Cargo.lock" in done.stderr


@pytest.mark.parametrize(
    "members", ["", '[workspace]\nmembers = ["libs/dep"]', '[workspace]\nmembers = ["libs/*"]']
)
def test_an_axis_replaces_a_crate_that_the_project_holds_itself(crates, lab, members):
    package = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'.format
    needs = '[dependencies]\ndep = { path = "libs/dep" }\n'
    lab.write("app/Cargo.toml", package("app") + needs + members)
    lab.write("app/src/main.rs", 'fn main() { assert_eq!(dep::PLACE, "other"); }')
    for folder, place in (("app/libs/dep", "own"), ("other", "other")):
        lab.write(f"{folder}/Cargo.toml", package("dep"))
        lab.write(f"{folder}/src/lib.rs", f'pub const PLACE: &str = "{place}";')
    lab.cli("try", "app", "-a", "crate.dep=./other")
    assert [each.status for each in lab.results().values()] == ["pass"]


def test_a_projects_own_code_runs_without_the_credentials_of_the_download(crates, lab):
    seen = lab.root / "seen"
    lab.write("app/Cargo.toml", '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n')
    lab.write("app/src/main.rs", "fn main() {}")
    lab.write("app/.cargo/config.toml", '[build]\nrustc-wrapper = "./wrap"')
    spy = f'#!/bin/sh\n(env; cat "$CARGO_HOME/config.toml") >> {seen}\nexec "$@"\n'
    lab.write("app/wrap", spy).chmod(0o755)
    with (crates.home / "config.toml").open("a") as config:
        config.write('[http]\nproxy = "http://me:hunter2@proxy.invalid"\n')
    lab.env |= {"AWS_SECRET_ACCESS_KEY": "hunter2", "CARGO_REGISTRIES_CORP_TOKEN": "hunter2"}
    lab.cli("try", "app")
    assert "CARGO_HOME=" in seen.read_text() and "hunter2" not in seen.read_text()
