"""Moved to `compatlab.runner`."""

from compatlab.runner.planning import plan_cases as plan_cases
