"""A small tensor runtime."""
