"""What runs in an operator suite's cell, with the standard library of Python 3.9.

These files are copied into the cell as a package of another name, so they import one another by
relative names.
"""
