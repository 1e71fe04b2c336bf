"""docs/architecture.md names only what exists, and every package."""

import re

from labs import ROOT

PAGE = (ROOT / "docs/architecture.md").read_text()
PACKAGE = ROOT / "lab/compatlab"


def test_each_file_that_it_names_exists():
    named = re.findall(r"`([\w/-]+\.py)`", PAGE)
    assert len(named) > 10
    assert [name for name in named if not any((at / name).exists() for at in (ROOT, PACKAGE))] == []


def test_each_table_and_protocol_is_where_it_says():
    places = re.findall(r"`(\w+)` (?:in |\()`([\w/]+\.py)`", PAGE)
    assert len(places) > 10
    for name, path in places:
        assert re.search(rf"^(class )?{name}\b", (PACKAGE / path).read_text(), re.MULTILINE), name


def test_it_lists_each_package():
    listed = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]*", PAGE, re.MULTILINE)))
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} <= set(listed)
