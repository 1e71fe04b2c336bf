"""Ways to run many cells side by side."""
