"""An atomic float add on threadgroup memory: once as in the report, then under contention."""

import refrt
from refrt import f32

ITEMS = 256


def add_once():
    kernel = refrt.Kernel("add_once")
    given, result = kernel.input(f32, 3), kernel.output(f32, 3)
    shared = kernel.threadgroup(f32, 1)
    shared[0] = given[0]
    old = shared.atomic_add(0, 1.0)
    result[0], result[1], result[2] = shared[0], old, old + 1.0
    return refrt.launch(kernel, refrt.Tensor([1, 2, 3]))[0].tolist()


def add_together():
    kernel = refrt.Kernel("add_together", group_size=ITEMS)
    seen, total = kernel.output(f32, ITEMS), kernel.output(f32, 1)
    shared = kernel.threadgroup(f32, 1)
    with kernel.when(kernel.local_id.equals(0)):
        shared[0] = 0.0
    kernel.barrier()
    seen[kernel.local_id] = shared.atomic_add(0, 1.0)
    kernel.barrier()
    with kernel.when(kernel.local_id.equals(0)):
        total[0] = shared[0]
    return [tensor.tolist() for tensor in refrt.launch(kernel)]


def check():
    got = add_once()
    print(got)
    assert got == [2, 1, 2], f"the stored, old and new values are {got}"
    seen, (total,) = add_together()
    print(f"{ITEMS} work-items added up to {total}")
    assert total == ITEMS, f"{ITEMS} additions of 1 gave {total}"
    assert sorted(seen) == list(range(ITEMS)), "two work-items saw the same old value"


if __name__ == "__main__":
    check()
