"""Moved to `compatlab.plan.file`."""

from compatlab.plan.file import public_case, revealed_subject

__all__ = ["public_case", "revealed_subject"]
