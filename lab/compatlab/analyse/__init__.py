"""Pure functions over stored results: history, differences and explanations."""
