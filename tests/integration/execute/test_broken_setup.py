"""Broken set-up is neither a pass nor the bug, and nothing of the caller's decides a cell."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from compatlab.agent_client import Agent
from compatlab.model.outcome import Needs
from compatlab.packages.services import Services
from compatlab.provision.provisioner import Provisioner
from labs import COMMAND, Lab, processes_with, wait_until
from support import need

UNDER_TEST = 'axes = ["pkg.dep"]'
WITH_DEP = 'requires = ["dep"]'
OTHER_PYTHONS = {
    "pytest": f"#!{sys.executable}\nprint('the wrong one')",
    "by-env": "#!/usr/bin/env python3\nprint('the wrong one')",
    "long-path": f"#!/bin/sh\n'''exec' '{sys.executable}' \"$0\" \"$@\"\n' '''",
    "shim": '#!/usr/bin/env bash\nset -e\nexec "/opt/pyenv/libexec/pyenv" exec "$0" "$@"',
    "wrapper": '#!/bin/sh\nexec /usr/bin/python3 -m wrapped "$@"',
    "pip": "#!/bin/sh",
    "python3.4": "#!/bin/sh",
}


class Script(NamedTuple):
    text: str
    status: str
    said: str = ""
    """In its signature or its notes."""
    subject: str = ""
    file: str = "script.py"
    known: str = ""
    top: str = ""


SCRIPTS = {
    "other_pythons": Script(
        f"import shutil\nassert not any(map(shutil.which, {list(OTHER_PYTHONS)}))", "pass"
    ),
    "other_tools": Script("import os\nassert os.system('tool') == 0", "pass"),
    "pip_by_shell": Script("pip install dep", "error", "--with pip", file="s.sh"),
    "pip_by_name": Script("import subprocess\nsubprocess.run(['pip'])", "error", "--with pip"),
    "pip_as_module": Script("python -m pip", "error", "--with pip", WITH_DEP, "s.sh"),
    "pip_by_env": Script("env pip", "error", "--with pip", file="s.sh"),
    "missing_file": Script("cat pip", "fail", file="s.sh"),
    "pip_ignored": Script("import os\nos.system('pip')", "pass", "--with pip"),
    "another_python": Script("python3.4 -V", "error", "-a python=", file="s.sh"),
    "import": Script("import yaml", "error", "--with pyyaml"),
    "import_by_name": Script("import importlib as i\ni.import_module('zz')", "error", "--with zz"),
    "import_beside_a_test": Script("import pandas", "error", "--with pandas", UNDER_TEST),
    "import_in_doubt": Script("import dep_extra", "fail", "--with dep_extra", UNDER_TEST),
    "import_expected": Script("import zz", "fail", known='[[known]]\nmatches = "No module"'),
    "import_of_a_part": Script("import dep.gone", "fail", subject=WITH_DEP),
    "import_inside": Script("import dep\ndep.load()", "fail", subject=WITH_DEP),
    "import_of_an_old_battery": Script("import formatter", "fail"),
    "import_handled": Script(
        "import traceback\ntry:\n    import zz\nexcept ImportError:\n    traceback.print_exc()\n"
        "assert False",
        "fail",
    ),
    "import_with_fail_on": Script("import zz", "error", "--with zz", top='fail_on = "Error"'),
    "no_test": Script("import unittest\nunittest.main()", "error", "no test ran"),
    "working_copy": Script(
        "import sys\nsys.path.insert(0, '{copy}')\nimport dep", "error", "src/dep.py", UNDER_TEST
    ),
    "working_copy_crashes": Script(
        "import os, sys\nsys.path.insert(0, '{copy}')\nimport dep\nos.abort()",
        "error",
        "src/dep.py",
        UNDER_TEST,
    ),
    "working_copy_by_path": Script(
        "import importlib.util as u, sys\n"
        "spec = u.spec_from_file_location('dep', '{copy}/dep.py')\n"
        "sys.modules['dep'] = u.module_from_spec(spec)",
        "error",
        "src/dep.py",
        UNDER_TEST,
    ),
    "working_copy_in_a_child": Script(
        "PYTHONPATH={copy} python -c 'import dep'", "error", "src/dep.py", UNDER_TEST, "s.sh"
    ),
    "working_copy_unused": Script(
        "import sys\nsys.path.append('{copy}')\nimport dep", "pass", subject=UNDER_TEST
    ),
    "variables": Script(
        "import os\nassert 'TZ' not in os.environ and os.environ['DEVELOPER_DIR'] == '{developer}'",
        "pass",
        "-a env.TZ=Asia/Tokyo",
        known="[[known]]",  # `run` gives the hint only with a surprise
    ),
    "secret_variable": Script("exit(1)", "fail", "-a env.OMP_SECRET=VALUE"),
    "signals_and_limits": Script(
        "import resource as r, signal as s\nassert s.getsignal(s.SIGUSR1) == s.SIG_DFL\n"
        "assert not s.pthread_sigmask(s.SIG_BLOCK, [])\n"
        "assert r.getrlimit(r.RLIMIT_NOFILE)[0] > 200",
        "pass",
    ),
    "cpu_asked_for": Script(
        "import os\nassert os.environ['CUDA_VISIBLE_DEVICES'] == '-1'",
        "pass",
        "",
        'axes = "device"',
    ),
    "no_device_asked_for": Script("import os\nassert 'VISIBLE' not in str(os.environ)", "pass"),
    "device_in_doubt": Script("", "pass", "cannot tell", 'steps = [{ set.device = "interp" }]'),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """One run, from a caller with other Pythons on PATH, odd signals and a low soft limit."""
    lab = Lab(tmp_path_factory.mktemp("setup") / "lab")
    lab.use_wheels(("dep", "1.0", "def load():\n    import zz"))
    tool = '#!/bin/sh\ntest -f "$(dirname "$0")/../share/data"'
    for name, text in {**OTHER_PYTHONS, "tool": tool}.items():
        lab.write(f"prefix/bin/{name}", text).chmod(0o755)
    lab.write("prefix/share/data", "")
    copy = lab.write("src/dep.py", "").parent
    developer = os.environ.get("DEVELOPER_DIR", "/Library/Developer/CommandLineTools")
    for name, it in SCRIPTS.items():
        text = it.text.replace("{copy}", str(copy)).replace("{developer}", developer)
        lab.case(name, text, top=it.top, subject=it.subject, file=it.file, known=it.known)
    lab.write("cases/command/case.toml", '[subjects.s]\ncommand = ["pytest"]\naxes = ["python"]')
    lab.env |= {"PATH": f"{lab.root}/prefix/bin:{os.environ['PATH']}", "DEVELOPER_DIR": developer}
    lab.env |= {"TZ": "Asia/Tokyo", "OMP_SECRET": "hush"}

    def disturb():
        import resource

        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2, signal.SIGALRM])
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, hard))

    process = lab.start("run", "-a", "pkg.dep=1.0", preexec_fn=disturb)
    assert process.communicate() and process.returncode == 1
    return {result.case: result for result in lab.results().values()}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_gets_its_status_and_its_hint(results, name):
    result, script = results[name], SCRIPTS[name]
    assert result.status == script.status, result
    assert script.said in " ".join([result.signature or "", *result.notes])


def test_a_command_is_not_answered_by_another_python(results):
    assert results["command"].status == "unavailable"
    assert "--with pytest" in results["command"].signature


def test_cargo_finds_its_toolchain(lab):
    if not shutil.which("cargo") or subprocess.run(["cargo", "-V"], capture_output=True).returncode:
        pytest.skip("needs cargo")
    lab.write("cases/c/case.toml", '[subjects.s]\ncommand = ["cargo", "run"]')
    lab.write("cases/c/Cargo.toml", '[package]\nname = "c"\nversion = "0.1.0"')
    lab.write("cases/c/src/main.rs", "fn main() {}")
    assert lab.run()["c/s[]"].status == "pass"


def test_a_hard_limit_is_part_of_what_a_result_depends_on(lab):
    lab.case("c", "")
    unprivileged = []
    if os.getuid() == 0:  # root may raise a hard limit
        need(shutil.which("setpriv"), "setpriv")
        unprivileged = ["setpriv", "--bounding-set=-sys_resource"]
    limited = ["sh", "-c", 'ulimit -n 200 && exec "$@"', "sh", *unprivileged]
    subprocess.run([*limited, *COMMAND, "run"], cwd=lab.root, check=True, capture_output=True)
    assert "a hard limit of 200 open files" in lab.results()["c/s[]"].notes[0]
    assert lab.run("--changed")["c/s[]"].reused is None


def test_a_warning_at_compile_time_is_seen_whoever_imported_first(lab, own_cache):
    lab.use_wheels(("dep", "1.0", r"PATTERN = '\d'"), ("quiet", "1.0"))
    both = 'requires = ["dep", "quiet"]'
    child = "import subprocess, sys\nsubprocess.run([sys.executable, '-Ic', 'import dep'], env={})"
    lab.case("a", f"import dep, quiet\n{child}", subject=both)
    lab.case("b", "import helper, dep", subject=both)
    lab.write("cases/b/helper.py", "import warnings\nwarnings.simplefilter('error')")
    first, second = lab.run("-j", "1", code=1).values()
    assert first.status == "pass" and "invalid escape sequence" in second.signature
    assert "importlib" not in lab.output(second) and "_compatlab" not in lab.output(second)
    assert list(own_cache.glob("entries/**/quiet/__pycache__/*.pyc"))


@pytest.mark.slow
def test_patterns_decide_only_by_what_they_match(lab):
    long_lines = "for _ in range(8):\n    print('x' * 500_000)\n"
    lab.case("absent", long_lines, top="fail_on = '.*FAILED'")
    lab.case("present", f"{long_lines}print('1 FAILED')", top=r"fail_on = '(.*FAILED|\w+Error)'")
    lab.case("slow", "print('a' * 99)", top="fail_on = '(a+)+b'\ntimeout = 2")
    results = lab.run(code=1)
    assert [each.status for each in results.values()] == ["pass", "fail", "error"]
    assert "the pattern '(a+)+b' takes too long" in results["slow/s[]"].signature


def test_a_slow_search_ends_with_the_lab(lab, tmp_path):
    lab.case("slow", "print('a' * 99)", top="fail_on = '(a+)+b'")
    token = lab.env["TMPDIR"] = str(tmp_path)
    process = lab.start("run", "-j", "1")

    def agents():
        return [each for each in processes_with(token) if "utf8" in each.info["cmdline"]]

    wait_until(lambda: any(each.info["status"] == "running" for each in agents()[2:]))
    process.kill()
    process.communicate()
    wait_until(lambda: not agents())


@pytest.mark.parametrize("device_named", [False, True])
def test_a_machine_with_a_gpu_leaves_the_device_open(monkeypatch, device_named):
    """This machine may have no GPU, so only that fact is replaced."""
    real = Agent.conditions
    monkeypatch.setattr(Agent, "conditions", lambda self: replace(real(self), has_gpu=True))
    with closing(Provisioner(Services())) as provisioner:
        environment = provisioner.get(Needs(device_named=device_named))
    assert environment.measured.get("device") == ("cpu" if device_named else None)
    assert any("has a GPU" in note for note in environment.notes) == device_named
