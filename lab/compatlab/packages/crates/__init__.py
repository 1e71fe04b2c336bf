"""Rust's packages: the user's registry settings, and the index of crates."""
