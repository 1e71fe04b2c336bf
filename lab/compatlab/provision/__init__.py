"""Turns what a run needs into an environment: from the host where it can, else fetched."""
