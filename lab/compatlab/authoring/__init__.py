"""Reads a script or a bug report into a case, and writes a lab's files: save, accept and init."""
