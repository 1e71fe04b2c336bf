"""`compatlab bisect`: reads the range, runs its cells, and words the answer."""
