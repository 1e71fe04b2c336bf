"""Evaluates cells: `runner.Runner` is the way in, and the other modules are its parts."""
