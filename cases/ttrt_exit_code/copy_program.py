"""A program whose output is its input."""

INPUTS = [("f32", (8, 8))]


def program(x):
    return x * 1
