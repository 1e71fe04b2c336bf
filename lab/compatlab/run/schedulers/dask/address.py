"""Moved to `compatlab.runner`."""

from compatlab.runner.schedulers.dask.address import cluster as cluster
