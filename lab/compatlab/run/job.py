"""Moved to `compatlab.runner`."""

from compatlab.runner.job import Job as Job
from compatlab.runner.job import Worker as Worker
