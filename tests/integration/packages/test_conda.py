"""conda-forge's real builds, in `try`, `bisect` and `why`."""

import json
import platform

import pytest

from support import missing

pytestmark = pytest.mark.slow

NUMPY = """
import sys, numpy, threadpoolctl
numpy.ones((2, 2)) @ numpy.ones((2, 2))
(blas,) = (it for it in threadpoolctl.threadpool_info() if it["user_api"] == "blas")
print(numpy.__version__, blas["internal_api"], blas["version"], "numpy.libs" in blas["filepath"])
"""
CONDA_LIST = """\
# packages in environment at /home/ada/miniforge3/envs/x:
#
# Name                    Version                   Build  Channel
anaconda-navigator        2.6.0           py311h06a4308_0
libblas                   3.9.0           22_linux64_openblas    conda-forge
numpy                     1.26.4          py311h64a7726_0    conda-forge
python                    3.11.9          hb806964_0_cpython    conda-forge
threadpoolctl             3.5.0                    pypi_0    pypi
"""


def ran(results):
    for result in results.values():
        if result.status == "unavailable":
            missing(result.signature)
    return results


def test_a_wheel_and_condas_builds_stand_in_one_grid_with_the_blas_that_they_use(lab, tried):
    libraries = ["openblas", *["mkl"] * (platform.machine() == "x86_64")]
    both = ["-a", "pkg.numpy=1.26.4", "-a", "conda.numpy=1.26.4", "-a", "python=3.11"]
    tried(NUMPY, *both, "-a", f"blas={','.join(libraries)}", code=None)
    results = {each.axes.get("blas"): each for each in ran(lab.results()).values()}
    assert results.keys() == {None, *libraries}
    assert lab.output(results[None]).split()[::3] == ["1.26.4", "True"]
    for library in libraries:
        result = results[library]
        version, used, release, is_bundled = lab.output(result).split()
        assert (version, used, is_bundled) == ("1.26.4", library, "False")
        assert result.measured["blas"] == library
        assert result.measured["blas.version"].startswith(release.partition("-")[0])
        assert result.measured["conda.numpy"] == "1.26.4" and "pkg.numpy" not in result.measured
        assert result.measured["python.origin"] == "conda"
        assert "pkg.threadpoolctl" in result.measured
    assert "libblas==" in lab.cli("repro", result.cell, "--print").stdout


def test_a_conda_list_is_followed_as_a_lock_and_in_a_report(lab, tried):
    listing = lab.write("env.txt", CONDA_LIST.replace("\n", "\r\n").encode("utf-16"))
    (locked,) = ran(tried(NUMPY, "-a", f"lock={listing.name}", code=None)).values()
    wanted = {"conda.numpy": "1.26.4", "blas": "openblas", "pkg.threadpoolctl": "3.5.0"}
    assert locked.status == "pass"
    assert locked.measured.items() >= (wanted | {"python": "3.11.9"}).items()
    assert any("anaconda-navigator" in note for note in locked.notes)

    report = f"It fails:\n\n```python\n{NUMPY}```\n\n```\n{CONDA_LIST}```\n"
    (pasted,) = tried(report, "--yes", "-a", "python=3.11.9", name="report.md").values()
    assert pasted.measured.items() >= wanted.items()


def test_why_names_condas_release_and_bisect_agrees(lab):
    script = lab.write("repro.py", "import numpy\nnumpy.float_")
    sides = ["--good", "conda.numpy=1.26.4", "--bad", "conda.numpy=2.0.0"]
    done = lab.cli("why", script, *sides, "-a", "python=3.11", "--budget", "2", "--json")
    cause = {"axis": "conda.numpy", "good": "1.26.4", "bad": "2.0.0"}
    assert json.loads(done.stdout)["causes"] == [cause]
    over = ["--over", "conda.numpy=1.26.4..2.0.0", "-a", "python=3.11"]
    assert "2.0.0" in lab.cli("bisect", script, *over).stdout
