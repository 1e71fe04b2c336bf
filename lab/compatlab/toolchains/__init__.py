"""Interpreters and compilers: finding, fetching and measuring them."""
