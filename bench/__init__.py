"""Benchmarks. `nox -s bench` runs them all; docs/performance.md has the method."""
