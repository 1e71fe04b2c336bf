"""A program whose output is all zeros, as in the report."""

INPUTS = [("f32", (8, 8))]


def program(x):
    return x * 0
