"""The folders that compatlab keeps inside a user's project."""

HIDDEN_STORE = ".compatlab-reports"
"""The default store of a Python project, whose build might take reports/ for a package."""
LAB_FOLDER = "compat-lab"
"""Holds the lab where a build might take cases/ and matrix/ for packages."""
