"""Where packages come from: indexes, git, folders and conda-forge."""
