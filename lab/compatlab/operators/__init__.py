"""The suite behind `compatlab ops`: each operator in each type, held against refrt's reference.

`table` lists the checks, `inputs` and `rows` choose their operands, and `calls` adds the expected
values. `cell/` only passes bytes to a library and back. `grading` and `judging` compare them in
the lab, so a cell needs no package but the one under test.
"""

SCRIPT = ".compatlab-ops.py"
"""What a cell starts."""
