"""`python -m codespell_lib` has to end with the same exit status as `codespell`."""

import subprocess
import sys
from pathlib import Path

Path("letter.txt").write_text("It happend on a Tuesday.\n")
as_program, as_module = (
    subprocess.run([*command, "letter.txt"], stdout=subprocess.PIPE, text=True)
    for command in (["codespell"], [sys.executable, "-m", "codespell_lib"])
)

if "happened" not in as_module.stdout:
    sys.exit("the module did not find the misspelling at all")
assert as_module.returncode == as_program.returncode != 0, (
    f"the module found a misspelling and exited with {as_module.returncode}"
)
