"""`ssh:HOST`, against a real sshd on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import zipfile
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import psutil
import pytest

from compatlab.machines.local import HostSite
from compatlab.packages.services import Services
from compatlab.toolchains.python import interpreters
from labs import Lab, make_wheel, processes_with, wait_until
from misbehaving import *  # noqa: F403
from servers import Sshd
from support import need

pytestmark = pytest.mark.slow

PYTHON = os.path.realpath(sys.executable)
SERIES = "{}.{}".format(*sys.version_info)
UNLINKED = """#!{sh}
case "$*" in *probe.c*)
  echo "ld: cannot find crt1.o"; echo "collect2: error: ld returned 1 exit status"; exit 1
esac
exec {gcc} "$@"
"""


def folder_with(folder, **programs):
    folder.mkdir()
    for name, target in programs.items():
        (folder / name).symlink_to(target)
    return folder


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sshd")
    server = Sshd(folder)
    tools = {name: shutil.which(name) for name in ("gcc", "as", "ld", "sh")}
    need(all(tools.values()), "gcc")
    server.add_host("phone", folder_with(folder / "phone", python3=PYTHON, **tools))
    oldest = interpreters.find(HostSite(Services()), "3.9").executable
    server.add_host("bare", folder_with(folder / "bare", python=oldest))
    unlinked = folder_with(folder / "unlinked", python3=PYTHON, sh=tools["sh"])
    (unlinked / "gcc").write_text(UNLINKED.format(**tools))
    (unlinked / "gcc").chmod(0o755)
    server.add_host("unlinked", unlinked)
    server.add_host("empty", folder_with(folder / "empty"))
    server.add_host("stranger", folder / "phone", host_key=None)
    server.add_host("impostor", folder / "phone", host_key="other_key")
    with server.serving(), pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(server.bin), prepend=os.pathsep)
        yield server


@pytest.fixture(scope="module")
def platform(sshd):
    return "ssh:phone"


AWKWARD = "$(touch injected); `x` 'a' \"b\" \\ é *"


@pytest.fixture(scope="module")
def visited(sshd, tmp_path_factory):
    """One run on the phone, with a case for each question."""
    lab = Lab(tmp_path_factory.mktemp("visited") / "lab")
    lab.use_wheels(("sent", "1.0"))
    lab.case("where", "import os, sent; print(sent.__file__)", subject='requires = ["sent"]')
    data = f"import os, sys\nassert sys.argv[1:] == [os.environ['TEXT']] == [{AWKWARD!r}]"
    quoted = "'''" + AWKWARD + "'''"
    lab.case("data", data, subject=f'args = [{quoted}]\naxes = ["env.TEXT"]')
    lab.case("python", "", subject='axes = ["python"]')
    lab.case("c", "int main(void) { return 0; }", file="main.c", subject='axes = ["cc"]')
    lab.case("metal", "", subject='axes = ["device"]\nrequires = ["refrt"]')
    lab.profile(
        f"""
        [axes]
        platform = "ssh:phone"
        python = ["{SERIES}", "pypy3.8"]
        cc = ["gcc", "clang-3"]
        device = "metal"
        env.TEXT = [{quoted}]
        """
    )
    results = lab.run(code=3).values()
    return lab, {(r.case, r.axes.get("python") or r.axes.get("cc")): r for r in results}


def test_packages_reach_the_far_side_and_its_folders_are_not_stored(sshd, visited):
    lab, results = visited
    result = results["where", None]
    assert (result.status, result.evidence) == ("pass", "native")
    assert result.measured["pkg.sent"] == "1.0"
    assert lab.output(result) == f"<cache>/env/lib/python{SERIES}/site-packages/sent/__init__.py\n"
    assert list(sshd.home.glob(".cache/compatlab/received/**/sent/__init__.py"))


def test_arguments_and_variables_stay_data(visited):
    assert visited[1]["data", None].status == "pass"


def test_the_far_sides_tools_are_measured(visited):
    python, c = visited[1]["python", SERIES], visited[1]["c", "gcc"]
    version = subprocess.check_output(["gcc", "-dumpfullversion"], text=True).strip()
    assert (python.status, python.measured["python"]) == ("pass", sys.version.split()[0])
    assert (c.status, c.measured["cc"]) == ("pass", f"gcc-{version}")
    assert {"os", "arch", "libc", "cpu"} <= c.measured.keys()


@pytest.mark.parametrize(
    ("key", "reason", "said"),
    [
        (("python", "pypy3.8"), "no-tool", f"ssh:phone has no Python pypy3.8; it has {SERIES}"),
        (("c", "clang-3"), "no-tool", "ssh:phone has no clang-3; it has gcc-"),
        (("metal", None), "no-hardware", "needs a Mac; ssh:phone is linux"),
    ],
)
def test_nothing_stands_in_for_what_the_far_side_lacks(visited, key, reason, said):
    result = visited[1][key]
    assert (result.status, result.reason) == ("unavailable", reason)
    assert said in result.signature


def test_a_folder_is_sent_once_and_again_when_it_was_damaged(sshd, lab):
    """On a machine with nothing on its PATH but a `python` 3.9: no shell and no compiler."""
    lab.use_wheels()
    make_wheel(lab.root / "wheels", "once", "1.0")
    lab.case("c", "import once; assert once.VERSION == '1.0'", subject='requires = ["once"]')

    def sent():
        return "sending packages" in lab.cli("run", "-a", "platform=ssh:bare").stderr

    assert sent() and not sent()
    (module,) = sshd.home.rglob("once/__init__.py")
    module.write_text("VERSION = 'bad'")
    assert sent()


def test_a_compiled_package_without_a_wheel_is_the_far_sides_own(sshd, lab):
    site = sshd.home / f".local/lib/python{SERIES}/site-packages"
    with zipfile.ZipFile(make_wheel(lab.root, "fast", "2.0", "WHERE = 'there'")) as wheel:
        wheel.extractall(site)
    (site / "fast/core.so").touch()
    lab.use_wheels()
    make_wheel(lab.root / "wheels", "user", "1.0", "import fast", requires=["fast"])
    for version in ("2.0", "3.0"):
        elsewhere = make_wheel(lab.root / "wheels", "fast", version)
        elsewhere.rename(elsewhere.with_name(f"fast-{version}-py3-none-win_amd64.whl"))
    lab.case("any", "import user; print(user.fast.WHERE)", subject='requires = ["user"]')
    lab.case("newer", "", subject='requires = ["fast>=3"]')
    results = {each.case: each for each in lab.run("-a", "platform=ssh:phone", code=3).values()}
    assert lab.output(results["any"]) == "there\n"
    assert results["any"].measured["pkg.fast"] == "2.0"
    assert "the machine's own" in results["any"].notes[0]
    assert results["newer"].reason == "no-wheel"


BACKEND = """
import zipfile
def build_wheel(folder, *_, **__):
    name = "local-1-py3-none-TAG.whl"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.writestr("local.py", "")
        about = "Metadata-Version: 2.1\\nName: local\\nVersion: 1"
        wheel.writestr("local-1.dist-info/METADATA", about)
        wheel.writestr("local-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-TAG")
        wheel.writestr("local-1.dist-info/RECORD", "")
    return name
"""


def test_a_folder_is_built_here_and_sent_only_if_it_is_pure_python(sshd, lab):
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    for name, tag in (("pure", "any"), ("compiled", f"linux_{os.uname().machine}")):
        lab.write(f"{name}/pyproject.toml", system)
        lab.write(f"{name}/backend.py", BACKEND.replace("TAG", tag))
    lab.case("c", "import local", subject='axes = ["pkg.local"]')
    results = lab.run("-a", "platform=ssh:phone", "-a", "pkg.local=./pure,./compiled", code=3)
    pure, compiled = results.values()
    assert pure.status == "pass", pure
    assert (compiled.status, compiled.reason) == ("unavailable", "no-wheel"), compiled


def test_a_compiler_that_cannot_link_keeps_the_linkers_words(sshd, lab):
    lab.case("c", "int main(void) { return 0; }", file="main.c", subject='axes = ["cc"]')
    results = lab.run("-a", "platform=ssh:unlinked", "-a", "cc=system,gcc", code=3).values()
    assert [each.reason for each in results] == ["no-tool"] * 2
    for result in results:
        assert result.signature.endswith("cannot build a program: ld: cannot find crt1.o")
        assert "ld returned 1 exit status" in result.detail


def test_a_host_without_python_says_where_the_lab_looked(sshd, lab):
    elsewhere = ("/opt/homebrew/bin/python3", "/usr/local/bin/python3")
    lab.case("c", "exit 0", file="script.sh")
    if any(map(os.path.exists, elsewhere)):
        pytest.skip("this machine has a Python where the lab also looks")
    (result,) = lab.run("-a", "platform=ssh:empty", code=3).values()
    assert result.reason == "no-tool" and "as python3 or python on its PATH" in result.signature


def test_an_unknown_or_a_changed_host_key_is_refused(sshd, lab):
    lab.case("c", "")
    results = lab.run("-a", "platform=ssh:stranger,ssh:impostor", code=3)
    assert len(results) == 2
    for result in results.values():
        assert result.status == "unavailable"
        assert "Host key verification failed" in result.signature


@pytest.mark.parametrize("victim", ["connection", "lab"])
def test_a_lost_connection_is_an_error_and_leaves_nothing_running(sshd, lab, victim):
    token = os.urandom(8).hex()
    lab.case("c", "import time; time.sleep(600)", subject=f'args = ["{token}"]')
    process = lab.start("run", "-a", "platform=ssh:phone")
    wait_until(lambda: processes_with(token))
    if victim == "lab":
        process.send_signal(signal.SIGKILL)
    else:
        for child in psutil.Process(sshd.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):  # the first kill ends the rest
                if child.name().startswith("sshd"):
                    child.kill()
    process.communicate()
    wait_until(lambda: not processes_with(token))
    (result,) = lab.results().values()
    assert result.status == ("missing" if victim == "lab" else "error")


@contextmanager
def configured(sshd, settings):
    """The user's configuration, with more lines for every host."""
    config = sshd.folder / "config"
    before = config.read_text()
    config.write_text(before + settings)
    try:
        yield
    finally:
        config.write_text(before)


@pytest.mark.parametrize("level", ["QUIET", "VERBOSE"])
def test_the_users_log_level_hides_no_cause(sshd, lab, level):
    lab.case("c", "")
    with configured(sshd, f"LogLevel {level}\n"):
        bare, stranger = lab.run("-a", "platform=ssh:bare,ssh:stranger", code=3).values()
    assert bare.status == "pass", bare
    assert "Host key verification failed" in stranger.signature


def test_a_run_that_ends_takes_no_shared_connection_with_it(sshd, lab, tmp_path):
    runs = {}
    with (
        tempfile.TemporaryDirectory() as short,  # a socket's path has a limit
        configured(sshd, f"ControlMaster auto\nControlPath {short}/shared\n"),
    ):
        for name in ("first", "second"):
            token, gate = os.urandom(8).hex(), str(tmp_path / name)
            script = f"import os, time\nwhile not os.path.exists({gate!r}): time.sleep(0.05)"
            lab.case(name, script, subject=f'args = ["{token}"]')
            runs[name] = lab.start("run", "-a", "platform=ssh:phone", "-k", name)
            wait_until(partial(processes_with, token))
        said = {}
        for name, process in runs.items():
            (tmp_path / name).touch()
            said[name] = process.communicate()[0]
    assert [process.returncode for process in runs.values()] == [0, 0], said


def test_a_connection_that_a_busy_sshd_drops_is_made_again(sshd, lab):
    lab.case("c", "")
    log = sshd.folder / "sshd.log"
    with ExitStack() as stack:
        for _ in range(50):  # its MaxStartups
            stack.enter_context(socket.create_connection(("127.0.0.1", sshd.port))).recv(100)
        running = lab.start("run", "-a", "platform=ssh:phone")
        wait_until(lambda: "MaxStartups" in log.read_text())
    stdout, stderr = running.communicate(timeout=120)
    assert running.returncode == 0, stdout + stderr
