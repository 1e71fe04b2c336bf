"""What runs on the machine of a cell: the standard library of Python 3.9, and nothing else.

The lab sends these modules as source to a bare interpreter, which may be on a phone or in a
container. They import one another only as `from compatlab.agent.NAME import ...`.
"""
