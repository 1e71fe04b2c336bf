"""Moved to `compatlab.model.versions`."""

from packaging.version import Version

from compatlab.model import versions
from compatlab.model.versions import version_or_none

__all__ = ["Release", "version_or_none"]

Release = versions.Release[Version]
