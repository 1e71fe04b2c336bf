"""Moved to `compatlab.runner`."""

from compatlab.runner.single import open_shell as open_shell
from compatlab.runner.single import plan_cell as plan_cell
