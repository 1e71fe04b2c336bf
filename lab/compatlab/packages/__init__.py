"""Where packages come from, and how they are resolved, built and installed.

`sources` is the table of places that a package axis can name. `services` makes the parts that
fetch from them.
"""
