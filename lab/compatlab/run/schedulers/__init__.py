"""Moved to `compatlab.runner`."""
