"""`compatlab why`: from a script and one environment to the proven cause of its failure.

`cause` and `isolate` are the search, which is pure and sees the lab only as `experiments`. `cells`
runs those experiments, `symptoms` judges them, `start` reads the question and `answer` words the
result.
"""
