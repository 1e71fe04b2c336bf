"""Julia scripts with real Pkg, against a registry in a folder."""

import json
import re
import time
from pathlib import Path

import pytest

from compatlab.model.outcome import Blocked, Needs
from compatlab.packages.services import Services
from compatlab.provision.provisioner import Provisioner
from indexes import Index
from registries import JuliaPackages, uuid_of
from support import missing

pytestmark = pytest.mark.slow

JULIA = "1.10.4"
CHECK = 'using Atoms\nAtoms.add(1) == (1, 2) || error("old and new are $(Atoms.add(1))")\n'


@pytest.fixture
def packages(lab, tmp_path):
    """`Atoms` needs `Chips`, which before 1.7.0 returned the new value in place of the old."""
    found = Provisioner(Services()).get(Needs().with_toolchain("julia", JULIA))
    if isinstance(found, Blocked):
        missing(found.summary)
    registry = JuliaPackages(tmp_path / "julia")
    registry.publish("Chips", "1.6.4", "swap(x) = x + 1")
    registry.publish("Chips", "1.7.0", "swap(x) = x")
    source = "using Chips\nadd(x) = (Chips.swap(x), x + 1)"
    registry.publish("Atoms", "1.1.2", source, needs=["Chips"])
    lab.env |= {"JULIA_DEPOT_PATH": str(registry.depot), "JULIA_PKG_SERVER": ""}
    return registry


def test_packages_are_axes_and_the_error_is_the_signature(packages, tried):
    flags = ["-a", f"julia={JULIA}", "-a", "jl.Atoms=latest", "-a", "jl.Chips=1.6.4,9.0.0"]
    results = {r.axes["jl.Chips"]: r for r in tried(CHECK, *flags, name="a.jl", code=1).values()}
    assert results["1.6.4"].signature == "old and new are (2, 2)"
    assert results["1.6.4"].measured.items() >= {"jl.Atoms": "1.1.2", "julia": JULIA}.items()
    assert results["9.0.0"].reason == "no-release"
    assert [each.name for each in packages.depot.iterdir()] == ["registries"]


def test_an_undeclared_package_is_broken_set_up_and_not_the_bug(packages, tried):
    (result,) = tried(CHECK, "-a", f"julia={JULIA}", name="a.jl", code=3).values()
    assert result.status == "error" and "-a jl.Atoms=latest" in result.signature


def test_why_names_the_dependency_that_a_stale_manifest_keeps(packages, lab):
    stale = packages.manifest(JULIA, {"Atoms": "1.1.2", "Chips": "1.6.4"}, {"Atoms": ["Chips"]})
    lab.write("app/Project.toml", f'[deps]\nAtoms = "{uuid_of("Atoms")}"\n')
    manifest = lab.write("app/Manifest.toml", stale)
    lab.write("app/main.jl", CHECK)
    answer = json.loads(lab.cli("why", "app", "-a", f"julia={JULIA}", "--json").stdout)
    assert answer["causes"] == [{"axis": "jl.Chips", "good": "1.7.0", "bad": "1.6.4"}]
    assert manifest.read_text() == stale


def test_a_packages_own_code_runs_without_the_credentials_of_the_download(packages, lab, tried):
    """The registry is in zstd, which this Julia cannot read by itself."""
    seen = lab.root / "seen"
    spy = f'open(io -> foreach(p -> println(io, p), ENV), "{seen}-" * basename(@__DIR__), "a")'
    hooks = {"deps/build.jl": spy, ".pkg/select_artifacts.jl": spy, "Artifacts.toml": ""}
    packages.publish("Spy", f"1.0.{time.time_ns() % 10**9}", files=hooks)  # never built before
    packages.pack_with_zstd()
    flags = ["-a", f"julia={JULIA}", "-a", "jl.Spy=latest"]
    with Index(lab.root / "server").served() as server:  # without one, Pkg reads no archive
        address = server.url.removesuffix("/simple")
        lab.env |= {
            "JULIA_PKG_SERVER": address,
            "AWS_SECRET_ACCESS_KEY": "hunter2",
            "SSH_AUTH_SOCK": str(lab.root / "hunter2"),
            "JULIA_SSH_NO_VERIFY_HOSTS": "hunter2",
            "ALL_PROXY": address.replace("//", "//me:hunter2@"),
        }
        assert [it.status for it in tried("using Spy", *flags, name="a.jl").values()] == ["pass"]
    for hook in ("deps", ".pkg"):
        variables = (lab.root / f"seen-{hook}").read_text()
        assert f'"ALL_PROXY" => "{address}"' in variables and "hunter2" not in variables


def test_a_cells_manifest_has_no_login_of_a_repository(packages, lab, tried):
    tried(
        "using Chips", "-a", f"julia={JULIA}", "-a", "jl.Chips=1.7.0", name="a.jl"
    )  # downloads it
    manifest = packages.manifest(JULIA, {"Chips": "1.7.0"}, {})
    lab.write("app/Project.toml", f'[deps]\nChips = "{uuid_of("Chips")}"\n')
    lab.write(
        "app/main.jl", 'print(read(dirname(Base.active_project()) * "/Manifest.toml", String))'
    )
    with Index(lab.root / "server").served() as server:
        url = server.url.replace("//", "//me:hunter2@")
        lab.write("app/Manifest.toml", f'{manifest}repo-rev = "main"\nrepo-url = "{url}"\n')
        lab.cli("try", "app", "-a", f"julia={JULIA}")
    assert f'repo-url = "{server.url}"' in lab.output(*lab.results().values())


def test_juliaups_julia_is_found_where_a_mac_has_it(packages, lab):
    real = Provisioner(Services()).get(Needs().with_toolchain("julia", JULIA))
    inside = "juliaup/julia-1.10.4+0.aarch64.apple.darwin14/Julia-1.10.app/Contents/Resources/julia"
    (folder := lab.root / "up" / inside / "bin").mkdir(parents=True)
    (folder / "julia").symlink_to(Path(real.path[0], "julia").resolve())
    lab.env["JULIAUP_DEPOT_PATH"] = str(lab.root / "up")
    assert re.search(rf"present +{JULIA}|{JULIA} +present", lab.cli("doctor", code=None).stdout)
