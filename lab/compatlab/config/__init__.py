"""Reads a lab's files as people write them, and refuses what it cannot be sure of."""
