"""Whatever pair of pandas and numpy an installer accepts has to work."""

import pandas

table = pandas.DataFrame({"weight": [1.5, 2.5]})
assert table["weight"].mean() == 2.0
