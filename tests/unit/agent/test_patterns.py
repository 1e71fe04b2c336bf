import re

from hypothesis import given, settings
from hypothesis import strategies as st

from compatlab.agent.patterns import Pattern

REPEATS = st.sampled_from(["", "", "*", "+", "?", "*?", "+?", "{2,}", "{1,2}"])
ATOMS = st.sampled_from(["a", "b", ".", r"\w", "[^a]", r"\n"])
PLACES = st.sampled_from(["^", "$", r"\b", "(?<=a)", "(?!b)", r"(a*)b\1"])
PATTERNS = st.recursive(
    st.tuples(ATOMS, REPEATS).map("".join) | PLACES,
    lambda inner: (
        st.tuples(inner, inner).map("".join)
        | st.tuples(inner, inner, REPEATS).map(lambda it: "(?:{}|{}){}".format(*it))
        | inner.map("(?i:{})".format)
    ),
    max_leaves=5,
)


@settings(max_examples=500)
@given(PATTERNS, st.text("abA \n", max_size=7))
def test_a_shortened_pattern_occurs_exactly_where_the_original_does(source, text):
    found = Pattern(source).find(text, 0) is not None
    assert found == bool(re.search(source, text, re.MULTILINE))
