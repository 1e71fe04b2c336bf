"""Moved to `compatlab.runner`."""

from compatlab.runner.progress import Progress as Progress
