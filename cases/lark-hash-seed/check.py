"""Of two possible trees, the parser picks the same one in every process."""

import lark

parser = lark.Lark(
    r"""
    start: term+
    ?term: atom suffix?
    suffix: "!" | "~"
    ?atom: STAR | letter
    letter: /[!-~]/
    STAR: "*"
    """
)
children = parser.parse("a*!").children

assert len(children) == 2, "the suffix was parsed as a term of its own"
