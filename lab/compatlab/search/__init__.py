"""Searches that choose which cell to run next."""
