"""Moved to `compatlab.runner`."""

from compatlab.runner.workflow import Finished as Finished
from compatlab.runner.workflow import run_plan as run_plan
