"""The report's short form in candle itself. Its wheel has the CPU backend only."""

import candle

matrix = [[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]
got = candle.Tensor(matrix).to_dtype(candle.bf16).to_dtype(candle.f16).values()
print(got)
assert got == matrix, f"the casts gave {got}"
