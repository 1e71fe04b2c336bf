"""`compatlab why`: from a script and one environment to the proven cause of its failure.

`problem` holds the question, and `start` installs its environments. `investigation` chooses the
`definition` of the bug. `hunt`, `cause` and `isolate` are the search, which is pure and sees the
lab only as `experiments`; `cells` runs those. `answer` words the result, and `saving` keeps it.
"""
