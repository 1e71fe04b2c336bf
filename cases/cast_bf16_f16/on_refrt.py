"""The report's short form: a small matrix from f32 to bf16 to f16."""

import refrt

MATRIX = [[0, 1, 2], [3, 4, 5]]


def check():
    got = refrt.Tensor(MATRIX).cast(refrt.bf16).cast(refrt.f16).tolist()
    print(got)
    assert got == MATRIX, f"the casts gave {got}"


if __name__ == "__main__":
    check()
