"""`plan`, `--shard` and `merge`, through the real command line."""

import json
import shutil

import pytest

from compatlab.store import Store
from labs import Lab

CELLS = [f"c/s[env.N={n}]" for n in range(9)]


def files_of(store):
    return {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}


def statuses(store):
    return {result.cell: result.status for result in Store(store).run("night").results}


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    """A lab whose one plan has run in three shards, each into a store of its own."""
    lab = Lab(tmp_path_factory.mktemp("shards") / "lab")
    lab.case("c", "import os; print('n is', os.environ['N'])", subject='axes = ["env.N"]')
    lab.cli("plan", "-a", "env.N=0,1,2,3,4,5,6,7,8", "--out", "plan.json")
    for index in (1, 2, 3):
        shard = ("--shard", f"{index}/3", "--store", f"shard{index}")
        lab.cli("run", "--plan", "plan.json", "--run-id", "night", "-j", "1", *shard)
    return lab


def passed(store):
    return [cell for cell, status in statuses(store).items() if status == "pass"]


def test_shards_are_disjoint_and_complete(sharded):
    parts = [passed(sharded.root / f"shard{index}") for index in (1, 2, 3)]
    assert all(parts) and sorted(cell for part in parts for cell in part) == CELLS


def test_a_shard_has_the_same_cells_in_any_order_of_values(sharded, tmp_path):
    flags = ("--run-id", "night", "--shard", "2/3", "--store", tmp_path, "-j", "1")
    sharded.cli("run", "-a", "env.N=8,7,6,5,4,3,2,1,0", *flags)
    assert sorted(passed(tmp_path)) == passed(sharded.root / "shard2")


def test_merging_twice_changes_nothing(sharded, tmp_path):
    said = sharded.cli("merge", "shard1", "shard2", "shard3", "--store", tmp_path).stdout
    assert "night: 9 results, 0 missing" in said
    assert statuses(tmp_path) == dict.fromkeys(CELLS, "pass")
    first = Store(tmp_path).run("night").results[0]
    assert Store(tmp_path).log(first.runs[0].log) == "n is 0\n"
    before = files_of(tmp_path)
    again = sharded.cli("merge", "shard3", "shard1", tmp_path, "--store", tmp_path).stdout
    assert "0 files added" in again and files_of(tmp_path) == before


def test_an_absent_shard_shows_as_missing(sharded, tmp_path):
    said = sharded.cli("merge", "shard1", "shard3", "--store", tmp_path).stdout
    missing = [cell for cell, status in statuses(tmp_path).items() if status == "missing"]
    assert missing == passed(sharded.root / "shard2") and f"{len(missing)} missing" in said


def test_a_grown_file_extends_its_shorter_copy_and_never_the_reverse(sharded, tmp_path):
    early, target = tmp_path / "early", tmp_path / "target"
    shutil.copytree(sharded.root / "shard1", early)
    (results,) = early.glob("runs/night/results-*")
    results.write_bytes(results.read_bytes()[:-40])
    for source in (early, "shard1", early):
        sharded.cli("merge", source, "--store", target)
    assert passed(target) == passed(sharded.root / "shard1")
    assert len(list(target.glob("runs/night/results-*"))) == 1


def test_copies_that_went_separate_ways_are_both_kept_and_reported(sharded, tmp_path):
    other, target = tmp_path / "other", tmp_path / "target"
    shutil.copytree(sharded.root / "shard1", other)
    (results,) = other.glob("runs/night/results-*")
    results.write_text(results.read_text().replace('"status":"pass"', '"status":"fail"', 1))
    cell = json.loads(results.read_text().splitlines()[0])["cell"]
    said = sharded.cli("merge", "shard1", other, "--store", target).stdout
    assert said.count("conflict: ") == 1 and f"conflict: {cell} on " in said
    before = files_of(target)
    sharded.cli("merge", other, "shard1", "--store", target)
    assert files_of(target) == before


def test_a_damaged_log_or_a_link_out_of_the_store_is_not_copied(sharded, tmp_path):
    other, target = tmp_path / "other", tmp_path / "target"
    shutil.copytree(sharded.root / "shard1", other)
    damaged = next(other.glob("logs/*/*.txt"))
    damaged.write_text("garbage")
    (tmp_path / "private").write_text("private")
    (other / "runs/night/results-link.jsonl").symlink_to(tmp_path / "private")
    assert "is damaged" in sharded.cli("merge", other, "--store", target).stderr
    assert not {b"garbage", b"private"} & set(files_of(target).values())


@pytest.mark.parametrize("kind", ["plan", "results"])
def test_a_newer_schema_is_refused_before_anything_is_written(sharded, tmp_path, kind):
    newer, target = tmp_path / "newer", tmp_path / "target"
    shutil.copytree(sharded.root / "shard2", newer)
    (path,) = newer.glob(f"runs/night/{kind}-*")
    path.write_text(path.read_text().replace('"schema":1', '"schema":99'))
    done = sharded.cli("merge", "shard1", newer, "--store", target, code=2)
    assert "schema 99" in done.stderr and not target.exists()


@pytest.mark.parametrize(("source", "said"), [("typo", "does not exist"), ("cases", "no run")])
def test_a_folder_that_is_no_store_is_bad_usage(sharded, tmp_path, source, said):
    assert said in sharded.cli("merge", source, "--store", tmp_path, code=2).stderr
