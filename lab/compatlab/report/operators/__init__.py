"""What people read of operator checks: a table in the terminal, a page, exports and scripts."""
