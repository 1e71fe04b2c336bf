"""Runs a cell's steps in provisioned environments, and reports how each ended."""
