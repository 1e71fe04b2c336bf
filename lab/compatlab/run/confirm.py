"""Moved to `compatlab.runner`."""

from compatlab.runner.confirm import Repeats as Repeats
