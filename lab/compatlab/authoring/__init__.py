"""From a bug report's script to its answer: trying, saving, accepting and bisecting."""
