"""`compatlab why`: from a script and one environment to the proven cause of its failure.

`start` and `inquiry` read the question, and `investigation` chooses what counts as the bug. `cause`
and `isolate` are the search, which is pure and sees the lab only as `experiments`; `cells` runs
those. `answer` words the result, and `saving` makes a case of it.
"""
