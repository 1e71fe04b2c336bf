"""The bug is in the build. This only confirms that a build which succeeded has its C part."""

from patiencediff import _patiencediff_c as compiled

matcher = compiled.PatienceSequenceMatcher_c(None, ["a", "b"], ["a", "c", "b"])
assert [step[0] for step in matcher.get_opcodes()] == ["equal", "insert", "equal"]
