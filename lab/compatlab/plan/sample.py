"""Moved to `compatlab.plan.select`."""

from compatlab.plan.select import pairwise

__all__ = ["pairwise"]
