"""`check` on CMake and cargo projects, with real compilers."""

import json
import shutil

import pytest

from labs import Lab
from registries import Crates
from support import need

pytestmark = pytest.mark.slow

ONE_CELL = ("-a", "cc=system", "-a", "env.CMAKE_BUILD_TYPE=Debug")
START = "cmake_minimum_required(VERSION 3.19)\nproject(demo C)\nenable_testing()\n"
PROGRAM = """
    #include <math.h>
    #include <signal.h>
    #include <string.h>
    #include <unistd.h>
    #define IS(word) !strcmp(argv[1], word)
    int main(int argc, char **argv) {
      volatile float zero = 0;
      if (IS("nan")) return !isnan(zero / zero);
      if (IS("sign")) return (char)-1 > 0;
      if (IS("crash")) raise(SIGSEGV);
      if (IS("hang")) pause();
      return IS("skip") ? 77 : IS("fail");
    }
"""


@pytest.fixture
def project(tmp_path):
    """A folder with a space in its name, which is no lab."""
    need(shutil.which("cc"), "a C compiler")
    made = Lab(tmp_path / "my demo")
    for name in ("cases", "matrix"):
        shutil.rmtree(made.root / name)
    return made


def with_tests(project, tests, more=""):
    project.write("t.c", PROGRAM)
    lines = [f'add_test(NAME "{name}" COMMAND t {word})\n' for name, word in tests.items()]
    project.write("CMakeLists.txt", f"{START}add_executable(t t.c)\n{''.join(lines)}{more}")


def check(project, *arguments, code):
    return json.loads(project.cli("check", "--json", *arguments, code=code).stdout)["results"]


def failed(result):
    return {each["id"]: each for each in result.get("failed_tests", ())}


def test_flags_break_different_tests_and_each_command_works_by_test(project):
    with_tests(project, {"is nan": "nan", "signed": "sign"})
    project.write("matrix/sum.c", "")
    flags = "-O2 -fsigned-char,-O2 -fsigned-char -Wall -ffast-math,-O2 -funsigned-char"
    axes = ("-a", "cc=system", "-a", f"env.CFLAGS={flags}")
    results = {each["axes"]["env.CFLAGS"]: each for each in check(project, *axes, code=1)}
    good, fast, unsigned = map(results.get, flags.split(","))
    assert good["test_counts"] == {"passed": 2, "failed": 0, "skipped": 0}
    assert failed(fast).keys() == {"is nan"} and failed(unsigned).keys() == {"signed"}
    assert fast["signature"] != unsigned["signature"]

    answer = json.loads(project.cli("why", fast["cell"], "--test", "is nan", "--json").stdout)
    assert [each["bad"] for each in answer["causes"]] == ["-ffast-math"]
    project.cli("repro", fast["cell"], "--test", "signed")
    project.cli("accept")
    assert [path.name for path in (project.root / "matrix").iterdir()] == ["sum.c"]
    check(project, *axes, code=0)
    project.cli("diff")


def test_ctest_judges_each_test_and_the_project_is_untouched(project):
    words = ("ok", "crash", "hang", "skip", "fail")
    properties = """
        set_tests_properties(skip PROPERTIES SKIP_RETURN_CODE 77)
        set_tests_properties(off PROPERTIES DISABLED ON)
        set_tests_properties(fail survives PROPERTIES WILL_FAIL ON)
        set_tests_properties(hang PROPERTIES TIMEOUT 1)
        add_test(NAME absent COMMAND nowhere)
        add_test(NAME flaky COMMAND sh -c "test -e once || ! touch once")
    """
    with_tests(project, {it: it for it in words} | {"off": "fail", "survives": "ok"}, properties)
    project.write("build/CMakeCache.txt", "CMAKE_HOME_DIRECTORY:INTERNAL=/elsewhere\n")
    before = set(project.root.rglob("*"))
    (result,) = check(project, *ONE_CELL, code=1)
    assert result["test_counts"] == {"passed": 2, "failed": 5, "skipped": 2}
    assert {test: it.get("status", "fail") for test, it in failed(result).items()} == {
        "absent": "fail",
        "crash": "crash",
        "flaky": "flaky",
        "hang": "timeout",
        "survives": "fail",
    }
    new = set(project.root.rglob("*")) - before
    assert {path.relative_to(project.root).parts[0] for path in new} == {".compatlab-reports"}


def test_a_build_fails_in_one_cell_and_a_missing_library_is_not_the_projects_fault(project):
    more = 'if("$ENV{NEEDS}")\n  find_package(Nowhere REQUIRED)\nendif()\n'
    with_tests(project, {"ok": "ok"}, more)
    project.write("t.c", "#ifdef BROKEN\n#error no way\n#endif\nint main(void) { return 0; }\n")
    results = check(project, *ONE_CELL, "-a", "env.CFLAGS=-g,-DBROKEN", code=1)
    broken, built = sorted(results, key=lambda each: each["status"])
    assert (built["status"], broken["status"], broken["phase"]) == ("pass", "fail", "build")
    assert "no way" in broken["signature"]
    (lacking,) = check(project, *ONE_CELL, "-a", "env.NEEDS=1", code=3)
    assert lacking["status"] == "unavailable" and "Nowhere" in lacking["signature"]


def test_a_project_without_tests_does_not_pass(project):
    with_tests(project, {}, 'option(DEMO_TESTS "" OFF)\nif(DEMO_TESTS)\nadd_test(a t ok)\nendif()')
    (result,) = check(project, *ONE_CELL, code=3)
    assert "-DDEMO_TESTS=ON" in result["signature"]
    check(project, *ONE_CELL, "--", "-DDEMO_TESTS=ON", code=0)


def test_a_tried_script_gets_the_folders_that_cmake_names(project):
    project.write("CMakeLists.txt", f"{START}add_subdirectory(src)\n")
    project.write("src/CMakeLists.txt", "add_executable(t t.c)\n")
    project.write("src/t.c", "int main(void) { return 0; }\n")
    project.write("ci.sh", "#!/bin/sh\nset -e\ncmake -S . -B b -G Ninja\ncmake --build b\n")
    project.cli("try", "ci.sh", "-a", "cmake=system")


def test_a_cargo_workspace_is_tested_test_by_test(project, tmp_path):
    registry = Crates(tmp_path / "crates")
    for version, number in (("1.0.0", 1), ("1.1.0", 2)):
        registry.publish("inner", version, f"pub fn one() -> u8 {{ {number} }}")
    project.env["CARGO_HOME"] = str(registry.home)
    project.write("Cargo.toml", '[workspace]\nmembers = ["a", "b"]\n')
    package = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
    project.write("a/Cargo.toml", package.format("a") + '[dependencies]\ninner = "1"\n')
    project.write("b/Cargo.toml", package.format("b") + '[[test]]\nname = "own"\nharness = false\n')
    project.write("b/tests/own.rs", "fn main() { std::process::exit(4) }")
    source = """
        /// ```
        /// assert_eq!(a::add(1, 1), 3);
        /// ```
        pub fn add(a: u8, b: u8) -> u8 { a + b }
        #[test] fn one() { assert_eq!(inner::one(), 1) }
        #[test] fn wraps() { assert_eq!(add("255".parse().unwrap(), 1), 0) }
        #[test] fn aborts() { std::process::abort() }
        #[test] fn leaves() { std::process::exit(0) }
        #[test] #[ignore] fn ignored() { panic!() }
        #[test] fn in_its_folder() { assert!(std::path::Path::new("src/lib.rs").exists()) }
    """
    project.write("a/src/lib.rs", source)
    results = check(project, "-a", "crate.inner=1.0.0", code=1)
    dev, release = sorted(results, key=lambda each: each["axes"]["opt.profile"])
    assert release["test_counts"] == {"passed": 3, "failed": 4, "skipped": 1}
    assert failed(release).keys() == {
        "a/src/lib.rs::aborts",
        "a/src/lib.rs::doc::add",
        "a/src/lib.rs::leaves",
        "b/tests/own.rs::main",
    }
    assert failed(dev).keys() - failed(release).keys() == {"a/src/lib.rs::wraps"}
    found = project.cli("bisect", dev["cell"], "--test", "one", "--over", "crate.inner=1.0.0,1.1.0")
    assert "Broke in crate.inner 1.1.0" in found.stdout
    assert not {"Cargo.lock", "target"} & {path.name for path in project.root.iterdir()}
