"""From two releases or commits to the commit that decides a bug, and on to its hunks."""
