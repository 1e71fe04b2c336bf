"""Moved to `compatlab.model.versions`."""

from compatlab.model.versions import is_path, is_url

__all__ = ["is_path", "is_url"]
