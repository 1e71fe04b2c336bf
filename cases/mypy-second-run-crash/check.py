"""mypy reports one plain type error. The lab runs this twice, so the second finds a cache."""

import subprocess
import sys
from pathlib import Path

PROJECT = {
    "settings.py": """\
from typing import TypedDict
Limits = TypedDict("Limits", dict.fromkeys(["low", "high"], int))  # type: ignore
""",
    "main.py": """\
import settings
retries: int = "three"
""",
}

project = Path.home() / "project"
if not project.exists():
    project.mkdir()
    for name, source in PROJECT.items():
        (project / name).write_text(source)

checked = subprocess.run(
    [sys.executable, "-m", "mypy", "main.py"], cwd=project, stdout=subprocess.PIPE, text=True
)
print(checked.stdout, end="")
sys.exit(0 if "main.py:2: error: Incompatible types" in checked.stdout else 1)
