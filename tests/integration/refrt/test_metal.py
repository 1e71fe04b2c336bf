"""All that can be checked of Metal without a Mac. test_conformance.py runs its source too."""

import ast
import inspect
import json
import re
import runpy
import sys
import tarfile
from pathlib import Path

import pytest
from pypi_simple import PYPI_SIMPLE_ENDPOINT, PyPISimple

import refrt
import refrt_metal_double as double
import refrt_parts
from compatlab.packages.services import Services
from refrt import Kernel, Tensor, backends, f32, probes
from refrt.backends import metal
from refrt.device import Options
from refrt.errors import CompileError, DeviceUnavailable, LaunchError, LoadError, UsageError
from support import need

CASES = Path(__file__).parents[3] / "cases"
DOUBLES = {
    double.CompileOptions: "MTLCompileOptions",
    double.Library: "MTLLibrary",
    double.Pipeline: "MTLComputePipelineState",
    double.Buffer: "MTLBuffer",
    double.Encoder: "MTLComputeCommandEncoder",
    double.CommandBuffer: "MTLCommandBuffer",
    double.Queue: "MTLCommandQueue",
    double.Gpu: "MTLDevice",
}


@pytest.fixture(scope="module")
def framework(tmp_path_factory):
    """PyObjC's scan of Apple's headers, from its newest source release."""
    archive = tmp_path_factory.mktemp("pyobjc") / "metal.tar.gz"
    try:
        with PyPISimple(Services().uv.config.default or PYPI_SIMPLE_ENDPOINT) as index:
            files = index.get_project_page("pyobjc-framework-metal", timeout=30).packages
            newest = [file for file in files if file.package_type == "sdist"][-1]
            index.download_package(newest, archive, verify=False, timeout=30)
    except OSError:
        need(False, "the package index")
    with tarfile.open(archive) as tar:
        name = max(name for name in tar.getnames() if "/metadata/raw/arm64" in name)
        text = tar.extractfile(name).read().decode()
    return json.loads(text[text.index("\n{") :])["definitions"]


def methods(framework, name):
    """By their names in Python."""
    entry = framework["classes"].get(name) or framework["formal_protocols"].get(name, {})
    found = {each["selector"].replace(":", "_"): each for each in entry.get("methods", [])}
    for parent in entry.get("implements", []):
        found |= methods(framework, parent)
    return found


@pytest.mark.parametrize(("fake", "real"), DOUBLES.items())
def test_the_double_has_only_real_selectors(framework, fake, real):
    known = methods(framework, real)
    for name, function in inspect.getmembers(fake, inspect.isfunction):
        if not name.startswith("_"):
            arguments = known[name]["args"]
            assert len(arguments) == len(inspect.signature(function).parameters) - 1
            returns_pair = any(each.get("type_modifier") == "o" for each in arguments)
            assert returns_pair == name.endswith("_error_")


def test_the_double_has_the_real_constants(framework):
    assert {name: framework["enum"][name]["value"] for name in double.CONSTANTS} == double.CONSTANTS
    assert list(double.Size._fields) == framework["structs"]["MTLSize"]["fieldnames"]


def test_the_backend_names_only_what_pyobjc_has(framework):
    tree = ast.parse(inspect.getsource(metal))
    used = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    used |= {f"MTLGPUFamily{family}" for family in metal._FAMILIES}
    objective_c = {name for name in used if re.match(r"MTL|[a-z]+[A-Z]", name)}
    real = {
        name for kind in ("enum", "functions", "classes", "structs") for name in framework[kind]
    }
    real |= {name for owner in DOUBLES.values() for name in methods(framework, owner)}
    assert len(objective_c) > 25
    assert objective_c - real == {"localizedDescription"}  # NSError's, in Foundation
    assert "newLibraryWithURL_error_" in real  # the naive cache's


@pytest.fixture
def gpu(monkeypatch):
    gpu = double.Gpu(refrt_parts.clang(19))
    double.install(monkeypatch, gpu)
    return gpu


def one(device):
    return (Tensor([0], device=device) + 1).tolist()


@pytest.mark.parametrize(("language", "bf16"), [(None, False), ("3.1", True)])
def test_features_follow_the_stated_language(gpu, language, bf16):
    device = metal.Metal(Options(language=language))
    assert [device.supports(feature) for feature in probes.NATIVE] == [True, bf16, False]
    assert device.describe().advertised["families"] == ["Apple7", "Metal3"]


def test_an_unknown_language_is_refused(gpu):
    with pytest.raises(UsageError, match="no language version '9'"):
        metal.Metal(Options(language="9"))


def test_a_compile_error_carries_the_compilers_text(gpu):
    with pytest.raises(CompileError, match="unknown type name 'nonsense'"):
        metal.Metal(Options()).library("nonsense x;")


def test_a_pipeline_error_carries_its_text(gpu):
    gpu.pipeline_error = "the pipeline's own words"
    with pytest.raises(CompileError, match="own words"):
        one(metal.Metal(Options()))


def test_a_failed_command_buffer_is_an_error(gpu):
    gpu.queue.fault = "the GPU hung"
    with pytest.raises(LaunchError, match="add_f32: the GPU hung"):
        one(metal.Metal(Options()))


def test_a_threadgroup_beyond_the_pipelines_limit_is_refused(gpu):
    gpu.most_threads = 128
    kernel = Kernel("wide", group_size=256)
    kernel.output(f32, 1)
    with pytest.raises(LoadError, match="needs 256 threads"):
        refrt.launch(kernel, device=metal.Metal(Options()))


def test_devices_are_listed_when_there_is_no_default(monkeypatch):
    gpus = [double.Gpu([], "Apple Paravirtual device"), double.Gpu([], "Apple M2")]
    double.install(monkeypatch, *gpus, default=False)
    assert metal.Metal(Options()).describe().kind == "virtual"
    assert metal.Metal(Options(adapter="m2")).describe().kind == "hardware"
    with pytest.raises(DeviceUnavailable, match=r"matches 'Apple M4'; found .*1: Apple M2"):
        metal.Metal(Options(adapter="Apple M4"))


@pytest.mark.parametrize(
    ("case", "language", "failure"),
    [
        ("cast_bf16_f16", "3.0", "cast_f32_bf16: the library has only cast_f16_f32, cast_f32_f16"),
        ("cast_bf16_f16", "3.1", None),
        ("termux_clang", "3.0", "error.*bfloat"),
        ("termux_clang", "3.1", None),
        ("threadgroup_atomic", "3.1", "atomic_fetch_add_explicit"),
    ],
)
def test_the_naive_scripts_work_on_the_metal_path(
    gpu, monkeypatch, tmp_path, case, language, failure
):
    monkeypatch.setenv("COMPATLAB_DEVICE", "metal")
    monkeypatch.setenv("COMPATLAB_OPT_LANGUAGE", language)
    monkeypatch.syspath_prepend(CASES / case)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.chdir(tmp_path)
    try:
        if failure:
            with pytest.raises(refrt.RefrtError, match=failure):
                runpy.run_path(CASES / case / "on_naive.py")
        else:
            runpy.run_path(CASES / case / "on_naive.py")
    finally:
        backends._open.cache_clear()
        for script in (CASES / case).glob("*.py"):
            sys.modules.pop(script.stem, None)
