"""Drives the stages from a plan to stored results, for the command line, pytest and nox."""
