"""Runs a cell's processes in provisioned environments, and reports how each ended."""
