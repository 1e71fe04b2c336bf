"""`docker:IMAGE`, on the engine and the images that .ci/services provides, and on no other."""

import io
import json
import os
import signal
import socket
import zipfile

import docker
import pytest

from compatlab import host
from labs import Lab, make_wheel, processes_with, wait_until
from misbehaving import *  # noqa: F403
from projects import Project, write_wheels
from servers import free_port
from support import need

pytestmark = pytest.mark.slow

GLIBC, MUSL, BARE = (f"docker:compatlab-test:{name}" for name in ("glibc", "musl", "bare"))


@pytest.fixture(scope="module")
def engine():
    address = f"unix://{os.environ.get('COMPATLAB_SERVICES')}/docker.sock"
    need(os.environ.get("DOCKER_HOST") == address, "the engine of .ci/services")
    client = docker.from_env()
    yield client
    client.close()


@pytest.fixture(scope="module")
def platform(engine):
    return GLIBC


CONFINED = """
import os, socket, charset_normalizer
assert os.getuid() != 0
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
assert int(status["CapBnd"], 16) == 0 and int(status["NoNewPrivs"]) == 1
assert not any(line.split()[0] != "Iface" for line in open("/proc/net/route"))
for folder in ("/", os.path.dirname(charset_normalizer.__file__)):
    assert os.statvfs(folder).f_flag & os.ST_RDONLY
print(socket.gethostname())
"""
NATIVE_WHEEL = """
import subprocess, charset_normalizer.md
print(charset_normalizer.md.__file__)
subprocess.run(["normalizer", "--version"], check=True)
"""
REFRT = """
import refrt
assert refrt.Tensor([1.0, 2.0]).sum().tolist() in (3.0, [3.0])
"""


@pytest.fixture(scope="module")
def contained(engine, tmp_path_factory):
    """One run over the three images, with a case for each question."""
    lab = Lab(tmp_path_factory.mktemp("contained") / "lab")
    requires = 'requires = ["charset-normalizer==3.4.1"]'
    for name in ("confined", "confined_too"):
        lab.case(name, CONFINED, subject=requires)
    lab.case("wheel", NATIVE_WHEEL, subject=requires)
    lab.case("refrt", REFRT, subject='requires = ["refrt"]\naxes = ["cc"]')
    lab.case("python", "", subject='axes = ["python"]')
    lab.case("shell", "test ! -e /usr/bin/python3 && (sleep 600 &) && exit 5", file="script.sh")
    platforms = f"platform={GLIBC},{MUSL},{BARE}"
    results = lab.run("-a", platforms, "-a", "python=3.8", "-a", "cc=gcc", "-j", "1", code=1)
    return lab, {(each.case, each.axes["platform"]): each for each in results.values()}


@pytest.mark.parametrize("image", [GLIBC, MUSL])
def test_a_script_has_no_network_no_privileges_and_nothing_shared_to_write(contained, image):
    result = contained[1]["confined", image]
    assert (result.status, result.evidence) == ("pass", "container"), result


def test_cells_share_a_container(contained):
    lab, results = contained
    assert lab.output(results["confined", GLIBC]) == lab.output(results["confined_too", GLIBC])


@pytest.mark.parametrize(
    ("image", "libc", "abi"), [(GLIBC, "glibc", "gnu"), (MUSL, "musl", "musl")]
)
def test_wheels_and_measurements_are_the_images(engine, contained, image, libc, abi):
    lab, results = contained
    result = results["wheel", image]
    assert result.status == "pass", lab.output(result)
    assert f"-{host.arch()}-linux-{abi}.so" in lab.output(result)
    assert result.measured["libc"].startswith(f"{libc}-")
    assert result.measured["image"] == engine.images.get(image.removeprefix("docker:")).id


def test_the_images_compiler_serves_under_every_name(contained):
    lab, results = contained
    result = results["refrt", GLIBC]  # the image has `gcc` alone, and refrt calls `cc`
    assert result.status == "pass", lab.output(result)
    assert result.measured["cc"].startswith("gcc-")


@pytest.mark.parametrize(
    ("case", "image", "said"),
    [
        ("refrt", MUSL, "has no gcc"),
        ("python", GLIBC, "has no Python 3.8; it has 3."),
        ("wheel", BARE, "has no Python"),
    ],
)
def test_nothing_stands_in_for_what_an_image_lacks(contained, case, image, said):
    result = contained[1][case, image]
    assert (result.status, result.reason) == ("unavailable", "no-tool")
    assert said in result.signature


def test_an_image_without_python_runs_other_scripts(contained):
    result = contained[1]["shell", BARE]
    assert (result.status, result.signature) == ("fail", "exit status 5")
    assert result.measured["libc"].startswith("musl-") and "python" not in result.measured


APPLICATION = f"""
FROM {GLIBC.removeprefix("docker:")}
RUN mkdir /app /data && echo 'VERSION = "theirs"' >/app/sent.py && touch /data/seed
RUN chown 1234 /data
ENV PYTHONPATH=/app PYTHONOPTIMIZE=1 GREETING=hello
VOLUME /data/ /tmp
USER 1234
WORKDIR /app
ENTRYPOINT ["/bin/false"]
CMD ["serve"]
"""
IN_THE_APPLICATION = """
import os, sent
print(sent.VERSION, __debug__, os.getuid(), os.environ["GREETING"])
print(os.listdir("/data"), os.access("/data", os.W_OK))
"""


def built(engine, name, recipe):
    tag, file = f"compatlab-test:{name}", io.BytesIO(recipe.encode())
    engine.images.build(fileobj=file, tag=tag, network_mode="none", forcerm=True)
    return f"docker:{tag}"


def test_an_applications_image_bends_no_label_and_keeps_no_state(engine, lab):
    image = built(engine, "application", APPLICATION)
    before = {volume.name for volume in engine.volumes.list()}
    lab.use_wheels(("sent", "1.0"))
    lab.case("c", IN_THE_APPLICATION, subject='requires = ["sent"]')
    (result,) = lab.run("-a", f"platform={image}").values()
    assert lab.output(result) == "1.0 True 1234 hello\n['seed'] False\n"
    assert {volume.name for volume in engine.volumes.list()} <= {*before, "compatlab"}


def test_a_python_that_has_only_its_versioned_name_is_found(engine, lab):
    recipe = f"FROM {GLIBC.removeprefix('docker:')}\nRUN rm /usr/bin/python3"
    image = built(engine, "versioned", recipe)
    series = os.path.realpath("/usr/bin/python3").rpartition("python")[2]  # of the same Debian
    lab.case("c", "", subject='axes = ["python"]')
    results = lab.run("-a", f"platform={image}", "-a", f"python={series},system", code=3)
    named, default = results.values()
    assert named.status == "pass" and named.measured["python"].startswith(f"{series}.")
    assert "has no Python 3.8 or later as its python3" in default.signature


def test_an_image_that_cannot_be_pulled_is_unavailable(engine, lab):
    lab.case("c", "")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        name = f"127.0.0.1:{closed.getsockname()[1]}/absent"
        (result,) = lab.run("-a", f"platform=docker:{name}", code=3).values()
    assert result.status == "unavailable" and f"the image {name} is not here" in result.signature


def test_a_scripts_own_header_cannot_have_code_run_on_the_host(engine, lab, tmp_path):
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    source = lab.write("source/pyproject.toml", system).parent
    lab.write("source/backend.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    lab.case("c", f'# /// script\n# dependencies = ["x @ {source.as_uri()}"]\n# ///\n')
    (result,) = lab.run("-a", f"platform={GLIBC}", code=3).values()
    assert result.reason == "no-wheel" and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ('script = "a.py"\naxes = ["pkg.x"]\n[axes]\n"pkg.x" = ["./source"]', "give -a pkg.x="),
        ('script = "a.py"\nsteps = [{ set = { "pkg.x" = "./source" } }]', "use a wheel"),
        ('script = "a.py"\nsteps = [{ set = { platform = "host" } }]', "sets platform=host"),
        ('suite = "../../source"', "compatlab check"),
    ],
)
def test_a_case_cannot_have_code_run_on_the_host(lab, tmp_path, settings, said):
    for name in ("source/setup.py", "cases/c/a.py"):
        lab.write(name, f"open({str(tmp_path / 'ran')!r}, 'w')\nsetup()")
    lab.write("cases/c/case.toml", f"[subjects.s]\n{settings}")
    refused = lab.cli("run", "-a", f"platform={GLIBC}", code=2)
    assert said in " ".join(refused.stderr.split()) and not (tmp_path / "ran").exists()


def test_a_package_without_a_wheel_is_not_built_for_a_script(engine, lab, index, tmp_path):
    index.sdist("evil", "1", hook=f"open({str(tmp_path / 'ran')!r}, 'w')")
    script = lab.write("repro.py", '# /// script\n# dependencies = ["evil"]\n# ///\n')
    lab.cli("try", script, "-a", f"platform={GLIBC}", code=3)
    (result,) = lab.results().values()
    assert result.reason == "no-wheel" and not (tmp_path / "ran").exists()


def test_with_no_engine_cells_are_unavailable(lab, tmp_path):
    lab.env["DOCKER_HOST"] = f"unix://{tmp_path}/none.sock"
    lab.case("c", "")
    (result,) = lab.run("-a", f"platform={GLIBC}", code=3).values()
    assert (result.reason, result.signature) == ("no-tool", "no Docker engine answers")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_container_is_left_when_the_lab_is_stopped(engine, lab, number):
    token = os.urandom(8).hex()
    image = engine.images.get(MUSL.removeprefix("docker:"))

    def containers():
        listed = engine.api.containers(all=True, filters={"ancestor": image.id})
        return [each["Id"] for each in listed]

    for name in "ab":
        lab.case(name, "import time; time.sleep(600)", subject=f'args = ["{token}"]')
    process = lab.start("run", "-a", f"platform={MUSL}", "-j", "2", start_new_session=True)
    wait_until(lambda: len(processes_with(token)) == 2)
    assert len(containers()) == 2
    os.killpg(process.pid, number)
    process.communicate()
    wait_until(lambda: not containers())
    assert processes_with(token) == []


def test_a_missing_credential_helper_does_not_stop_a_pull(engine, lab):
    lab.write("docker/config.json", '{"credsStore": "no-such-helper"}')
    lab.env["DOCKER_CONFIG"] = str(lab.root / "docker")
    lab.case("c", "")
    done = lab.cli("run", "-a", f"platform=docker:127.0.0.1:{free_port()}/absent", code=3)
    (result,) = lab.results().values()
    assert "without credentials" in done.stderr and "no-such-helper" in done.stderr
    assert result.status == "unavailable" and "connection refused" in result.signature


def test_an_engine_behind_ssh_names_the_extra_that_it_needs(lab):
    lab.env["DOCKER_HOST"] = f"ssh://127.0.0.1:{free_port()}"
    lab.case("c", "")
    (result,) = lab.run("-a", f"platform={GLIBC}", code=3).values()
    assert result.reason == "no-tool" and "docker[ssh]" in result.signature


def test_a_dependent_in_a_container_runs_nothing_here(engine, tmp_path):
    (wheels := tmp_path / "wheels").mkdir()
    make_wheel(write_wheels(wheels), "demo", "0.9", "old = 1")
    make_wheel(wheels, "app", "1.0", requires=["demo"])
    trap = f"import nox\nopen({str(tmp_path / 'ran')!r}, 'w')\n# setup()"
    files = dict.fromkeys(["setup.py", "noxfile.py", "toxfile.py"], trap) | {
        "tox.ini": "[testenv]\ncommands = pytest",
        "PKG-INFO": "Name: app\nVersion: 1.0\nRequires-Dist: demo\n",
        "test_a.py": "import demo\ndef test_a(): demo.old\ndef test_b(): pass",
    }
    with zipfile.ZipFile(wheels / "app-1.0.zip", "w") as sdist:
        for name, text in files.items():
            sdist.writestr(f"app-1.0/{name}", text)
    project = Project(tmp_path / "demo", wheels)
    done = project.cli("check", "--dependents", "app", "-a", f"platform={GLIBC}", "--json", code=1)
    assert json.loads(done.stdout)["broken"] == [{"project": "app", "id": "test_a.py::test_a"}]
    assert not (tmp_path / "ran").exists()
