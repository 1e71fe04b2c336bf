"""The bug is in the build. This only confirms that a build which succeeded has its C part."""

import sys

import patiencediff

if patiencediff.__version__ >= (0, 2, 17):
    print("this release has no C extension")
    sys.exit(77)

from patiencediff._patiencediff_c import PatienceSequenceMatcher_c

matcher = PatienceSequenceMatcher_c(None, ["a", "b"], ["a", "c", "b"])
assert [step[0] for step in matcher.get_opcodes()] == ["equal", "insert", "equal"]
