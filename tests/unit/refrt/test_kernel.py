import pytest

import refrt
from refrt import Kernel, Tensor, f16, f32, i32, probes, u32
from refrt.device import choose_adapter
from refrt.errors import DeviceUnavailable, LaunchError, UsageError


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda k: Kernel("not a name"), "no identifier"),
        (lambda k: Kernel("wide", group_size=257), "1 to 256"),
        (lambda k: Kernel("none", groups=0), "can't run 0 groups"),
        (lambda k: k.output(f16, 1), "not 1 of f16"),
        (lambda k: k.threadgroup(f32, 4097), "limited to 4096"),
        (lambda k: k.input(f32, 1).atomic_add(0, 1), "is an input"),
        (lambda k: k.output(f32, 2)[2], "index 2 is outside"),
        (lambda k: k.input(f32, 1)[0] + k.global_id, "expected f32, not u32"),
        (lambda k: k.input(i32, 1)[0] >> 1, "no operation 'shr'"),
        (lambda k: (k.global_id < 1).convert("f32"), "not bool, f32"),
        (lambda k: k.global_id.bitcast("f16"), "not u32, f16"),
        (lambda k: bool(k.global_id < 1), "Kernel.when"),
        (lambda k: refrt.launch(k, Tensor([1])), "takes the types and lengths"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(UsageError, match=message):
        mistake(Kernel("trial"))


def past_the_end(kernel):
    kernel.output(u32, 1)[kernel.local_id] = 1


def missing_barrier(kernel):
    shared = kernel.threadgroup(u32, 2)
    shared[kernel.local_id] = 1
    kernel.output(u32, 1)[0] = shared[1 - kernel.local_id]


def divergent_barrier(kernel):
    with kernel.when(kernel.local_id < 1):
        kernel.barrier()


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (past_the_end, "out of range"),
        (missing_barrier, "read before it is written"),
        (divergent_barrier, "only part of a threadgroup"),
    ],
)
def test_the_interpreter_catches_what_a_gpu_lets_pass(write, message):
    kernel = Kernel("faulty", group_size=2)
    write(kernel)
    with pytest.raises(LaunchError, match=message):
        refrt.launch(kernel)


@pytest.mark.parametrize("feature", probes.NATIVE)
def test_a_probe_checks_the_answer(feature):
    run = refrt.get_device().run

    def last_bit_wrong(kernel, inputs):
        (output,) = run(kernel, inputs)
        return [bytes([output[0] ^ 1]) + output[1:]]

    assert probes.passes(feature, run)
    assert not probes.passes(feature, last_bit_wrong)


def test_an_adapter_is_chosen_by_position_or_name_and_never_replaced():
    names = ["NVIDIA H100", "llvmpipe (LLVM 15)"]
    assert [choose_adapter("GPU", names, x) for x in (None, "1", "LLVM", "h100")] == [0, 1, 1, 0]
    for wanted in ("15", "Radeon"):
        with pytest.raises(DeviceUnavailable, match="found 0: NVIDIA H100; 1: llvmpipe"):
            choose_adapter("GPU", names, wanted)


def test_a_model_number_is_part_of_a_name_and_a_small_number_never_is():
    names = ["Intel Arc A770", "NVIDIA GeForce RTX 4090", "AMD Radeon RX 7900 XTX"]
    assert [choose_adapter("GPU", names, x) for x in ("4090", "770", "7900", "0")] == [1, 0, 2, 0]
    for wanted in ("4", "3090"):
        with pytest.raises(DeviceUnavailable):
            choose_adapter("GPU", names, wanted)
