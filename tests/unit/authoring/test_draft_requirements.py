"""Which imports of a plain script are installed without being asked for."""

import pytest

from compatlab.authoring.script import Flags, draft


@pytest.mark.parametrize(
    ("text", "axes", "flags", "expected"),
    [
        ("import yaml, oddity, pkg_resources", [], Flags(), ("pyyaml",)),
        ("import yaml, numpy", ["pkg.numpy"], Flags(), ("pyyaml",)),
        ("import PIL", ["pkg.pillow-simd"], Flags(), ()),
        ("import yaml, numpy", [], Flags(requires=("pandas",)), ("pandas",)),
        ("try:\n    import yaml\nexcept ImportError:\n    pass", [], Flags(), ()),
        ("def unused():\n    import yaml", [], Flags(), ()),
        ("import sys\nsys.path.append('vendor')\nimport yaml", [], Flags(), ()),
        ("# pip install rich\nprint()", [], Flags(), ()),
    ],
)
def test_only_what_it_cannot_start_without(tmp_path, text, axes, flags, expected):
    (tmp_path / "a.py").write_text(text)
    made = draft(tmp_path / "a.py", axes, flags)
    assert (made.case.subjects["script"].requires, made.unfamiliar) == (expected, ())


def test_a_search_takes_every_import_and_pins_none(tmp_path):
    (tmp_path / "a.md").write_text("```\nimport yaml, oddity\n```\nPyYAML 6.0.1")
    made = draft(tmp_path / "a.md", [], Flags(), searching=True)
    assert made.case.subjects["script"].requires == ("pyyaml", "oddity")
    assert (made.unfamiliar, made.report.bad.requirements) == (("oddity",), ("pyyaml==6.0.1",))
    beside = draft(tmp_path / "a.md", [], Flags(requires=("six",)), searching=True)
    assert beside.case.subjects["script"].requires == ("six", "pyyaml")  # six may provide oddity
