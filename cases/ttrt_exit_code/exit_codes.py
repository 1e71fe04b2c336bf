"""Does a runner's exit code tell a right program from a wrong one? Its module is the argument."""

import runpy
import sys

from refrt import Tensor
from refrt.program import Program

RUNNER = sys.argv[1]


def exit_code(module, *arguments):
    """As `python -m`, but in this process, since a child would escape an emulated platform."""
    sys.argv = [module, *arguments]
    try:
        runpy.run_module(module, run_name="__main__")
    except SystemExit as leaving:
        return leaving.code or 0
    return 0


def run(name):
    built = exit_code("refrt", "build", f"{name}_program.py", "-o", f"{name}.rfp")
    if built:
        sys.exit(built)
    return exit_code(RUNNER, "run", "--identity", "--atol", "1e-02", f"{name}.rfp")


assert run("copy") == 0, "the runner fails a program that is right"
copy = Program("copy.rfp")
thirds = [[(8 * row + column) / 3 for column in range(8)] for row in range(8)]
print(copy(Tensor(thirds, device=copy.device))[0].tolist())
code = run("zeros")
assert code != 0, "the runner exits 0 though the output does not match the input"
assert code == 1, f"the runner exits {code}, which is not its code for a mismatch"
