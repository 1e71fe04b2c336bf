"""Moved to `compatlab.runner`."""

from compatlab.runner.runner import Options as Options
