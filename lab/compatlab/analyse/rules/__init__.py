"""The rule behind each failure, and what the cells that ran leave open about it."""
