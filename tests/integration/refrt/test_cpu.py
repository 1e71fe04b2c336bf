"""The C backend with a real compiler: its errors, its cache and its threads."""

import os
import platform
import re
import shlex
import subprocess
import sys
import threading

import pytest

import refrt
import refrt_parts
from refrt import Kernel, Tensor, f32
from refrt.backends.cpu import Compiler, Cpu
from refrt.device import Options
from refrt.errors import CompileError, CompilerNotFound, LoadError
from support import need


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    refrt_parts.need_cc()
    monkeypatch.setenv("REFRT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def doubled():
    return (Tensor([1, 2], device=Cpu(Options())) * 2).tolist()


def test_a_missing_compiler_is_its_own_error(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler -O1")
    with pytest.raises(CompilerNotFound, match="'no-such-compiler'"):
        doubled()


def test_a_compile_error_has_the_command_and_the_compilers_words():
    with pytest.raises(CompileError) as caught:
        Compiler().compile("int f(void) { return undeclared_name; }")
    assert "-ffreestanding" in caught.value.command
    assert "undeclared_name" in caught.value.output


def test_a_warm_run_compiles_nothing(monkeypatch):
    doubled()
    monkeypatch.setattr(Compiler, "compile", lambda *_: pytest.fail("it compiled again"))
    assert doubled() == [2, 4]


def test_code_for_another_machine_is_never_stored(monkeypatch, cache):
    need(sys.platform == "linux", "Linux")
    flag = "-m32" if platform.machine() == "x86_64" else "-mbig-endian"
    with monkeypatch.context() as patch:
        patch.setenv("CC", f"{os.environ.get('CC', 'cc')} {flag}")
        with pytest.raises(LoadError):
            doubled()
    assert not cache.exists()
    assert doubled() == [2, 4]


def test_one_name_for_two_compilers_or_two_targets_gives_two_entries(monkeypatch, tmp_path, cache):
    wrapper = tmp_path / "cc"
    monkeypatch.setenv("CC", str(wrapper))
    older = "-march=nehalem" if platform.machine() == "x86_64" else "-march=armv8-a+nosimd"
    for count, (version, flags) in enumerate([(14, ""), (19, ""), (19, older)], 1):
        wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(refrt_parts.clang(version))} "$@" {flags}')
        wrapper.chmod(0o755)
        assert doubled() == [2, 4]
        assert len(list(cache.iterdir())) == count


@pytest.mark.parametrize(("level", "native"), [("armv8-a", False), ("armv8.1-a", True)])
def test_the_float_atomic_is_not_native_where_clang_loses_additions(monkeypatch, level, native):
    flags = ["--target=aarch64-linux-gnu", f"-march={level}"]
    monkeypatch.setattr("refrt.probes.passes", lambda *_: True)  # as it does with no contention
    monkeypatch.setenv("CC", shlex.join(refrt_parts.clang(19)))
    device = Cpu(Options())
    device.compiler = Compiler(*flags)
    kernel = Kernel("count", group_size=8)
    kernel.threadgroup(f32, 1).atomic_add(0, 1.0)
    source = device.source(kernel)
    assert ("__atomic_fetch_add((float" in source) == native
    command = [*device.compiler.command, "-O2", "-mno-outline-atomics", "-S", "-xc", "-", "-o", "-"]
    assert "xr\twzr" not in subprocess.check_output(command, input=source, text=True)


@pytest.mark.parametrize("version", [14, 16, 19])
def test_no_sve_is_emitted_for_a_core_that_may_have_it_switched_off(monkeypatch, tmp_path, version):
    """The wrapper resolves `native` as clang does on a Snapdragon 8 Gen 1."""
    wrapper = tmp_path / "cc"
    wrapper.write_text(
        f"#!/bin/sh\nexec {shlex.join(refrt_parts.clang(version))} --target=aarch64-linux-android24"
        ' $(echo "$@" | sed "s/-march=native/-march=armv9-a/; s/-mcpu=native/-mcpu=cortex-a710/")'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("CC", str(wrapper))
    source = "void f(float *restrict a, float *b, int n) { while (n--) *a++ += *b++; }"

    def uses_sve(*flags):
        command = [wrapper, *flags, "-S", "-xc", "-", "-o", "-"]
        return bool(
            re.search(r"\bz\d+\.s", subprocess.check_output(command, input=source, text=True))
        )

    compiler = Compiler(tuned=True)
    assert uses_sve("-O2", "-mcpu=native")
    assert not uses_sve(*compiler.flags(link=False))
    assert "__ARM_FEATURE_ATOMICS" in compiler.macros  # the rest of the tuning is kept


def test_processes_can_fill_one_cache_at_once(cache):
    code = "import refrt; assert refrt.Tensor([0, 0]).softmax().tolist() == [0.5, 0.5]"
    processes = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    assert len(list(cache.iterdir())) == 4


def test_work_items_that_cooperate_get_a_thread_each(monkeypatch):
    started, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda self: (started.append(1), start(self)))
    kernel = Kernel("count", groups=3, group_size=8)
    total = kernel.output(f32, 1)
    with kernel.loop(50_000):
        total.atomic_add(0, 1.0)
    assert refrt.launch(kernel, device=Cpu(Options()))[0].tolist() == [1_200_000]
    assert len(started) == 8
