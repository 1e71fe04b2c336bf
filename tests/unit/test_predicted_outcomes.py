"""The bundled profiles on a stock M4 and in Termux, given the outcomes that the sources predict.

Nothing runs here. The facts and the messages were read in upstream source and public reports, or
seen from a clang on Linux that was aimed at macOS. The planner and the judge are the real ones.
"""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from compatlab.config.lab import Lab
from compatlab.judge.exit import exit_code
from compatlab.judge.result import Origin, judge
from compatlab.model.outcome import Blocked, Environment, Outcome, Trial
from compatlab.model.status import Reason, Status
from compatlab.plan.expand import make_plan
from labs import ROOT

LAB = Lab(ROOT)
# For each value of the axis: its release, and its SDK. conda-forge's 11.0 was read from its files.
PYTHONS = {
    "system": ("3.9.6", "15.2"),
    "3.9": ("3.9.6", "15.2"),
    "3.12": ("3.12.12", "15.2"),
    "conda-3.12": ("3.12.12", "11.0"),
}
LLVM = {"apple-clang-16.0.0": 17, "apple-clang-17.0.0": 19}
FETCHED = {"clang-14": "clang-14.0.6", "clang-16": "clang-16.0.6", "clang-19": "clang-19.1.7"}
NO_TYPE = "<stdin>:1:35: error: __bf16 is not supported on this target"
CRASH = "fatal error: error in backend: Cannot select: 0x1: ch = store<(store (s16) into %ir.8)"
NO_LINK = "ld: dynamic executables or dylibs must link with libSystem.dylib"
NO_BFLOAT = "program_source:3:40: error: unknown type name 'bfloat'; did you mean 'float'?"


class Catalog:
    def __init__(self, **system):
        self.measure = system.get

    def pin(self, axis, value, day):
        return "0.15.0" if value == "latest" else None


def plan_of(name, overrides=None, **system):
    """The plan of a profile's scripts. Nothing is predicted of a library's operators."""
    profile = LAB.profile(name)
    cases = {n: case for n, case in LAB.cases(profile).items() if not n.startswith("operators")}
    return make_plan(profile, cases, overrides or {}, Catalog(**system))


def judged(plan, cell, measured, failure):
    """The result of a cell that prints `failure` and exits 1, or else passes."""
    outcome = Outcome(exit_code=1 if failure else 0, output=failure or "")
    environment = Environment(path=(), measured=measured, identity="")
    steps = len(plan.subject_of(cell).steps)
    runs = (*[Outcome(exit_code=0)] * (steps - 1), outcome)
    trial = failure if isinstance(failure, Trial) else None
    trial = trial or Trial(environments=(environment,) * steps, attempts=(runs,))
    origin = Origin("run", "host", datetime(2026, 1, 1, tzinfo=UTC))
    return judge(cell, plan.cases[cell.case], trial, origin).result


def on_m4(cell, apple_clang, pythons):
    python, sdk = pythons[cell.axes.get("python", "system")]
    measured = {**cell.axes, "os": "macos", "arch": "aarch64", "python": python, "python.sdk": sdk}
    if cc := cell.axes.get("cc"):
        measured["cc"] = apple_clang if cc == "system" else FETCHED.get(cc, cc)
    if measured.get("device") == "metal":
        measured["device.advertised.language"] = cell.axes.get("opt.language", "3.0")
    return measured


def predicted(cell, facts):
    if cell.subject.startswith("refrt"):
        return None
    if cell.subject == "candle":
        return Trial(blocked=Blocked(status=Status.UNAVAILABLE, reason=Reason.NO_WHEEL, summary=""))
    if cell.subject == "atomix-metal":  # a stock Mac has no Julia
        return Trial(blocked=Blocked(status=Status.UNAVAILABLE, reason=Reason.NO_TOOL, summary=""))
    if cell.subject == "candle-core-metal":  # it is linked with the Mac's own, recent SDK
        return None
    if cell.subject == "tinygrad-poisoned":
        return Trial(blocked=Blocked(status=Status.UNSUPPORTED, summary="only on Linux"))
    if cell.case == "ttrt_exit_code":
        return "AssertionError: the runner exits 0 though the output does not match"
    return (on_metal if facts.get("device") == "metal" else on_cpu)(cell, facts)


def on_metal(cell, facts):
    old_sdk = facts["python.sdk"] == "11.0"
    spoiled = old_sdk or cell.subject.endswith("after-conda")
    if cell.subject.startswith("tinygrad"):
        if facts["pkg.tinygrad"] != "0.9.2":  # it calls Metal's compiler itself, with -std
            return None
        if cell.case == "softmax_once_only":
            return (
                "AssertionError: Invalid Metal library. Could be due to conda" if spoiled else None
            )
        return NO_BFLOAT if old_sdk else None
    no_bfloat = facts["device.advertised.language"] == "3.0"
    return {
        "softmax_once_only": spoiled and "LoadError: can't load the kernel k: Invalid library file",
        "termux_clang": no_bfloat and NO_BFLOAT,
        "cast_bf16_f16": no_bfloat
        and "LoadError: can't load the kernel cast_f32_bf16: the library has only cast_f16_f32",
        "threadgroup_atomic": "error: no matching function for call to 'atomic_fetch_add_explicit'",
    }[cell.case]


def on_cpu(cell, facts):
    major = int(facts["cc"].rpartition("-")[2].partition(".")[0])
    llvm = LLVM.get(facts["cc"], major)
    from_bf16 = {14: NO_TYPE, 16: "error: cannot type-cast from __bf16"}.get(llvm, CRASH)
    if cell.subject != "tinygrad":
        missing = "LoadError: can't load the kernel cast_f32_bf16: dlsym(0x1): symbol not found"
        return {
            "softmax_once_only": "LoadError: can't load the kernel k: incompatible architecture",
            "termux_clang": from_bf16,
            "cast_bf16_f16": major < 17 and missing,
            "threadgroup_atomic": None,
        }[cell.case]
    if facts["pkg.tinygrad"] != "0.9.2":  # it needs no linker, and converts bf16 by itself
        return NO_TYPE if llvm == 14 and cell.case != "softmax_once_only" else None
    if llvm == 14:
        return "clang: error: the clang compiler does not support '-march=native'"
    to_bf16 = {16: "error: cannot type-cast to __bf16", 19: NO_LINK}.get(llvm, CRASH)
    return {"termux_clang": from_bf16, "cast_bf16_f16": to_bf16}.get(cell.case, NO_LINK)


@pytest.mark.parametrize("sdk_of_3_12", ["15.2", "11.0"], ids=["from-uv", "from-conda"])
@pytest.mark.parametrize("apple_clang", LLVM)
@pytest.mark.parametrize("profile", ["local", "metal", "metal-m4"])
def test_a_stock_m4_exits_0(profile, apple_clang, sdk_of_3_12):
    plan = plan_of(profile, python="3.9.6", cc=apple_clang)
    pythons = PYTHONS | {"3.12": ("3.12.12", sdk_of_3_12)}
    results = []
    for cell in plan.cells:
        measured = on_m4(cell, apple_clang, pythons)
        results.append(judged(plan, cell, measured, predicted(cell, measured)))
    surprises = [each for each in results if each.verdict not in ("expected", "unknown")]
    assert [(each.cell, each.verdict) for each in surprises] == []
    assert exit_code(results, plan.allow_unavailable) == 0

    recent = [each for each in results if each.axes.get("pkg.tinygrad") == "0.14.0"]
    assert {each.measured["python"] for each in recent if each.runs} == {"3.12.12"}
    passed = {each.case for each in recent if each.status == "pass"}
    assert passed == {"softmax_once_only", "termux_clang", "cast_bf16_f16"}


@pytest.mark.parametrize("gpu", ["Apple Paravirtual device", "Apple M4"])
def test_candle_is_expected_to_fail_only_on_a_gpu_without_bfloat(gpu):
    plan = plan_of("metal", python="3.12.3")
    cell = next(each for each in plan.cells if each.subject == "candle-core-metal")
    measured = on_m4(cell, "apple-clang-17.0.0", PYTHONS) | {"device.name": gpu}
    result = judged(plan, cell, measured, "Error while loading function: cast_f32_bf16")
    assert result.verdict == ("expected" if "Paravirtual" in gpu else "unexpected")


def test_on_a_hosted_mac_only_refrt_can_fail_the_night():
    plan = replace(plan_of("metal", python="3.12.3"), advisory=True)
    results = [
        judged(plan, cell, on_m4(cell, "apple-clang-17.0.0", PYTHONS), "error: no bfloat")
        for cell in plan.cells
    ]
    counting = {it.subject for it in results if exit_code([it], plan=plan)}
    assert counting == {"refrt", "refrt-after-conda"}


def test_apples_compiler_gets_the_subjects_that_need_clang():
    cells = plan_of("local", python="3.9.6", cc="apple-clang-17.0.0").cells
    subjects = {cell.subject for cell in cells if cell.axes.get("cc") == "system"}
    assert {"tinygrad", "naive-android", "refrt-android"} <= subjects


def test_a_machine_with_a_recent_python_gets_no_extra_cells():
    cells = plan_of("local", python="3.12.3", cc="gcc-12.2.0").cells
    assert len(cells) == 154
    assert {cell.axes.get("python") for cell in cells} == {"system", "3.9", None}


def test_termux_exits_0():
    values = {"platform": ("docker:termux",), "python": ("system",), "cc": ("system",)}
    plan = plan_of("termux", values | {"pkg.tinygrad": ("0.9.2", "0.14.0", "latest")})
    no_libc = "AttributeError: failed to load library libc: try setting LIBC_PATH?"
    failures = {
        "0.9.2": "fatal error: error in backend: Do not know how to soft promote this operator's",
        "0.14.0": no_libc,
        "0.15.0": no_libc,
    }
    machine = {"os": "linux", "arch": "x86_64", "libc": "bionic", "cc": "clang-21.1.8"}
    results = []
    for cell in plan.cells:
        release = cell.axes.get("pkg.tinygrad", "").replace("latest", "0.15.0")
        measured = machine | ({"pkg.tinygrad": release} if release else {})
        results.append(judged(plan, cell, measured, failures.get(release)))
    assert [each.status for each in results if each.subject == "tinygrad"] == ["fail"] * 3
    assert exit_code(results) == 0


def test_an_old_python_here_adds_no_cells_on_another_machine():
    cells = plan_of("metal", {"platform": ("ssh:mac",)}, python="3.9.6").cells
    assert {cell.axes["python"] for cell in cells} == {"system", "conda-3.12"}
