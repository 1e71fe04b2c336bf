"""One damaged byte costs the record that holds it, and never blocks a store."""

import os
import random
import shutil

import pytest
from click.testing import CliRunner

from compatlab.cli import cli
from compatlab.errors import BadInput
from compatlab.store import Store
from labs import ROOT
from nights import EVERY_KIND, Nights

KINDS = ["plan-*.json", "results-*.jsonl", "snapshots/*.json"]
ROUNDS = 1000 if os.environ.get("HYPOTHESIS_PROFILE") == "fuzz" else 12
COMMANDS = [
    ["report"],
    ["diff"],
    ["explain"],
    ["history"],
    *(["export", "--format", each] for each in ("jsonl", "csv", "junit", "markdown")),
]


def real_results(root):
    results = (result for run in Store(root).runs() for result in run.results)
    return {(each.run, each.cell, each.status) for each in results if each.status != "missing"}


@pytest.mark.parametrize("kind", KINDS[:2])
def test_every_byte_costs_one_result_at_most(tmp_path, kind):
    Nights(tmp_path).add({"bug/lib[python=3.9]": "pass", "bug/lib[python=3.12]": "fail"})
    whole = real_results(tmp_path)
    path = next(tmp_path.rglob(kind))
    content = path.read_bytes()
    for place in range(len(content)):
        byte = b"7" if content[place] in b"0123456789" else bytes([b'7\xff"\n'[place % 4]])
        path.write_bytes(content[:place] + byte + content[place + 1 :])
        left = real_results(tmp_path)
        assert left <= whole and len(whole - left) <= kind.startswith("results"), place


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("source", ["made", "schema-1"])
def test_every_command_reads_a_damaged_store(tmp_path, kind, source):
    store = tmp_path / "store"
    if source == "made":
        nights = Nights(store)
        nights.add(dict.fromkeys(EVERY_KIND, "pass"))
        nights.add(EVERY_KIND)
    else:
        shutil.copytree(ROOT / "tests/fixtures/store-schema-1", store)
    chance = random.Random(kind)
    for _ in range(ROUNDS):
        path = chance.choice(sorted(store.rglob(kind)))
        content = path.read_bytes()
        place = chance.randrange(len(content))
        # Most bytes that are no letter or digit merely break the JSON.
        byte = bytes([chance.choice(b'0123456789axZ.-=,/[]%" \xff')])
        path.write_bytes(content[:place] + byte + content[place + 1 :])
        for command in COMMANDS:
            done = CliRunner().invoke(cli, [*command, "--store", str(store)], standalone_mode=False)
            where = content[max(place - 30, 0) : place] + b">" + byte + b"<"
            assert done.exception is None, (command, where, done.exception)
        path.write_bytes(content)


def test_a_newer_release_is_not_taken_for_damage(tmp_path):
    Nights(tmp_path).add({"bug/lib[]": "pass"})
    (path,) = tmp_path.rglob("plan-*.json")
    text = path.read_text().replace('"schema":1', '"schema":2')
    path.write_text(text.replace('"version":"', '"version":"9'))
    with pytest.raises(BadInput, match="upgrade compatlab"):
        Store(tmp_path).latest()


def test_a_damaged_snapshot_is_not_run_again(tmp_path, caplog):
    stored = Nights(tmp_path).add({"bug/lib[]": "pass"}).plans[0]
    (path,) = tmp_path.glob("snapshots/*.json")
    path.write_bytes(path.read_bytes().replace(b"run.py", b"rub.py", 1))
    assert Store(tmp_path).plan(stored).cells == () and "damaged" in caplog.text


def test_a_record_that_cannot_be_opened_is_left_out(tmp_path, caplog):
    Nights(tmp_path).add({"bug/lib[]": "pass"})
    (tmp_path / "runs/n1/plan-0.json").mkdir()
    assert len(real_results(tmp_path)) == 1 and "plan-0.json" in caplog.text
