"""Where a reproducer fails, why there, and since when."""

__version__ = "0.1.0"
