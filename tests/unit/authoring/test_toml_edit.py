import re
import tomllib

import pytest

from compatlab.authoring import toml_edit

LAYOUTS = [
    'known = [\n  { reason = "a" },  # one\n  { reason = "b" },  # two\n]\n',
    '# one\n[[Known]]\nreason = "a"\n[Known.when]\ncc = "gcc"  # two\n\n'
    '# three\n[[Known]]\nreason = "b"\n',
    '[[known]]\nreason = """\n#text\n"""\nwhen.cc = [\n  "gcc",  # one\n]\n'
    '[subjects.s]\n# two\n[[known]]\nreason = "b"\n',
]


@pytest.mark.parametrize("before", LAYOUTS)
def test_tables_come_and_go_in_any_layout_and_no_comment_does(before):
    after = toml_edit.append_tables(
        toml_edit.remove_tables(before, "known", [0]), "known", [{"reason": "c"}]
    )
    after = toml_edit.with_comments_of(before, after)
    table = tomllib.loads(after)
    assert table[toml_edit.find_key(table, "known")] == [{"reason": "b"}, {"reason": "c"}]
    assert sorted(re.findall(r"# \w+", after)) == sorted(re.findall(r"# \w+", before))
    assert "#text" not in after


def test_a_rewritten_file_keeps_its_line_ends(tmp_path):
    path = tmp_path / "case.toml"
    path.write_bytes(b"a = 1\r\n")
    toml_edit.rewrite(path, "a = 2\n")
    assert path.read_bytes() == b"a = 2\r\n"
    assert list(tmp_path.iterdir()) == [path]
