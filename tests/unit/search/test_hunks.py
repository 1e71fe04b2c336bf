"""Narrowing two versions of some files to hunks, against a simulated script."""

import random
import subprocess

import pytest

from compatlab.search.commits.hunks import Difference, Limit, Narrowing, NotNarrowed
from compatlab.search.commits.releases import tag_of, web_page
from compatlab.search.oracle import BUG, PASS, Seen
from compatlab.search.sampler import Sample

BROKEN = Seen("other", "NameError")


def text(*changed):
    """40 lines, of which some are changed."""
    return "".join(f"{'new' if n in changed else 'old'} {n};\n" for n in range(1, 41)).encode()


def narrow(old, new, script, runs=200):
    """`script` gets the files of a mix."""

    def run(mix):
        files = new | {name: old.get(name) if it is None else it for name, it in mix}
        return Sample(script({name: it or b"" for name, it in files.items()}))

    names = sorted(name for name, _ in dict(old.items() ^ new.items()).items())
    difference = Difference(names, lambda it: (old.get(it), new.get(it)), PASS, BUG, list)
    narrowing = Narrowing(difference, run, Limit(runs, 60), flaky=False)
    return narrowing.narrow(ends_are_proved=False)


def places(found):
    return [(hunk.file, hunk.line) for hunk in found.hunks]


def test_one_hunk_among_many_files_takes_few_runs():
    old, new = ({f"{n}.py": it for n in range(64)} for it in (text(), text(3, 9, 20, 31)))
    found = narrow(old, new, lambda files: BUG if b"new 20;" in files["41.py"] else PASS, runs=25)
    assert places(found) == [("41.py", 20)] and found.both_ways


@pytest.mark.parametrize("combine", [all, any])
def test_hunks_that_decide_together_are_all_named(combine):
    def script(files):
        return BUG if combine([b"new 3;" in files["a"], b"new 20;" in files["b"]]) else PASS

    found = narrow({"a": text(), "b": text()}, {"a": text(3, 9), "b": text(9, 20)}, script)
    assert sorted(places(found)) == [("a", 3), ("b", 20)] and found.both_ways


def test_the_guilty_hunk_comes_before_one_that_it_needs():
    def script(files):
        return PASS if b"new 20;" not in files["b"] else BUG if files.get("a") else BROKEN

    found = narrow({"b": text()}, {"a": b"helper\n", "b": text(9, 20)}, script)
    assert (places(found), found.enough_to_undo) == ([("b", 20), ("a", 1)], 1)


def test_a_binary_file_is_named_whole():
    old, new = {"a.so": b"\0old\n1\n", "b": text()}, {"a.so": b"\0new\n1\n", "b": text(1)}
    assert places(narrow(old, new, lambda it: BUG if b"new" in it["a.so"] else PASS)) == [
        ("a.so", 0)
    ]


def test_nothing_is_named_without_a_proof():
    old, new = {"a": text()}, {"a": text(3, 9, 20, 31)}
    with pytest.raises(NotNarrowed, match="do not make the difference"):
        narrow(old, new, lambda files: BUG)
    with pytest.raises(NotNarrowed, match="gave up after 3 runs"):
        narrow(old, new, lambda files: BUG if b"new 31;" in files["a"] else PASS, runs=3)


@pytest.mark.parametrize("seed", range(12))
def test_git_can_undo_the_hunk(tmp_path, seed):
    rng = random.Random(seed)
    ending = rng.choice([b"\n", b"\r\n"])
    old = [b"line %d" % n for n in range(8)]
    new, at = list(old), rng.choice([0, 4, 7])
    new[at : at + rng.randrange(2)] = [b"bad"]
    old, new = (ending.join(lines) + (ending if seed % 2 else b"") for lines in (old, new))
    (hunk,) = narrow({"f": old}, {"f": new}, lambda it: BUG if b"bad" in it["f"] else PASS).hunks
    (tmp_path / "f").write_bytes(new)
    patch = f"--- a/f\n+++ b/f\n{hunk.diff}".encode()
    subprocess.run(["git", "apply", "-R"], input=patch, cwd=tmp_path, check=True)
    assert (tmp_path / "f").read_bytes() == old and hunk.line == at + 1


OTHER_TAGS = ["v11.2.0", "v1.2.0rc1", "rel_2_1_2", "v0.1.2", "v1.20", "my-lib2-extras-v1.2.0"]


@pytest.mark.parametrize(
    "tag",
    [
        *("1.2.0", "v1.2", "V1.2.0", "v.1.2.0", "rel_1_2_0", "REL1_2", "release/1.2", "r1-2-0"),
        *("my_lib2-1.2.0", "MyLib2/v1.2.0", "my-lib2@1.2.0", "1.2.0-final", "v1.2.0+build5"),
    ],
)
def test_a_tag_is_found_however_it_is_spelled(tag):
    assert tag_of([*OTHER_TAGS, tag], "my-lib2", "1.2.0") == tag
    assert tag_of([*OTHER_TAGS, tag], "my-lib2", "1.2.1") is None


def test_the_tag_that_names_the_package_wins():
    assert tag_of(["v1.2", "other-1.2", "thing-v1.2"], "thing", "1.2") == "thing-v1.2"


@pytest.mark.parametrize(
    "url",
    ["git@github.com:a/b.git", "https://me:secret@github.com/a/b", "https://github.com/a/b/issues"],
)
def test_the_page_of_a_repository(url):
    assert web_page(url) == "https://github.com/a/b"
