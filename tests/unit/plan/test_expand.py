import pytest
from hypothesis import given
from hypothesis import strategies as st

from compatlab.config import values
from compatlab.config.lab import Lab
from compatlab.errors import BadInput
from compatlab.plan.expand import make_plan
from compatlab.plan.file import read_plan, write_plan
from compatlab.plan.select import parse_shard, part_of, select, shard_of


class Catalog:
    """An index with three releases, on a machine with gcc."""

    def expand(self, axis, first, last, day):
        return ["1.0", "1.5", "2.0"]

    def pin(self, axis, value, day):
        return "2.0" if value == "latest" else None

    def measure(self, axis):
        return {"cc": "gcc-12.2.0", "python": "3.11.7"}[axis]


def planned(lab, profile, subject, *flags):
    lab.profile(profile)
    lab.case("c", "", subject=subject)
    found = Lab(lab.root)
    return make_plan(found.profile(), found.cases(), values.axis_flags(flags), Catalog())


def ids(*arguments):
    return [cell.id.removeprefix("c/s") for cell in planned(*arguments).cells]


def test_axes_without_values_take_their_defaults(lab):
    subject = 'axes = ["python", "cc", "device", "pkg.X", "env.A", "opt.b"]'
    assert ids(lab, "", subject) == ["[cc=system,device=cpu,pkg.x=latest,python=system]"]


def test_a_subject_varies_along_its_own_axes_and_the_platform(lab):
    profile = '[axes]\npython = ["3.11", "3.12"]\nplatform = ["host", "qemu-aarch64"]'
    assert ids(lab, profile, "") == ["[]", "[platform=qemu-aarch64]"]


def test_cc_is_dropped_off_the_cpu_and_duplicates_collapse(lab):
    profile = '[axes]\ncc = ["gcc", "clang", "GCC"]\ndevice = ["interp", "cpu"]'
    found = ids(lab, profile, 'axes = ["device", "cc"]')
    assert found == ["[device=interp]", "[cc=gcc,device=cpu]", "[cc=clang,device=cpu]"]


def test_flags_beat_the_profile_which_beats_the_case(lab):
    subject = 'axes = ["env.A", "env.B", "env.C"]\nvalues = { env = { A = 0, B = 0, C = 0 } }'
    found = ids(lab, "[axes]\nenv.A = 1\nenv.B = 1", subject, "env.A=2")
    assert found == ["[env.A=2,env.B=1,env.C=0]"]


def test_a_flag_that_no_subject_uses_is_refused(lab):
    with pytest.raises(BadInput, match=r"no subject uses the axis pkg.nunpy; .*'pkg.numpy'"):
        planned(lab, "", 'axes = ["pkg.numpy"]', "pkg.nunpy=1")


def test_ranges_expand_and_latest_stays_in_the_id(lab):
    plan = planned(lab, "", 'axes = ["pkg.x"]', "pkg.x=1.0..2.0,1.5,latest")
    assert [cell.axes["pkg.x"] for cell in plan.cells] == ["1.0", "1.5", "2.0", "latest"]
    assert plan.pins == {"pkg.x=latest": "2.0"}


def test_only_looks_behind_system_and_latest(lab):
    subject = (
        'axes = ["cc", "pkg.x", "python"]\nonly = { cc = "clang", pkg.x = "<2", python = ">3.9" }'
    )
    found = ids(lab, "", subject, "cc=system,clang-14", "pkg.x=1.0,latest")
    assert found == ["[cc=clang-14,pkg.x=1.0,python=system]"]


def test_include_adds_cells_after_exclude(lab):
    profile = """
        [axes]
        env.A = [1, 2]
        env.B = ["x", "y"]
        [[exclude]]
        env.A = 2
        [[include]]
        env.A = [2, 3]
        env.B = "y*"
        [[include]]
        cc = "gcc"
    """
    subject = 'axes = ["env.A", "env.B"]'
    assert ids(lab, profile, subject) == [
        f"[env.A={a},env.B={b}]" for a, b in ("1x", "1y", "2y", "3y")
    ]
    assert ids(lab, profile, subject, "env.A=1") == ["[env.A=1,env.B=x]", "[env.A=1,env.B=y]"]


def test_too_many_cells_are_refused_before_any_is_made(lab):
    profile = "[axes]\n" + "".join(f"env.V{i} = {list(range(100))}\n" for i in range(20))
    with pytest.raises(BadInput, match=r"about 10\^40 cells, more than the limit"):
        planned(lab, profile, f"axes = {[f'env.V{i}' for i in range(20)]}")


def test_steps_cannot_carry_a_home_to_another_machine(lab):
    subject = 'steps = [{ set = { platform = "host" } }, {}]'
    assert ids(lab, "", subject, "platform=qemu-aarch64") == ["[platform=qemu-aarch64]"]
    with pytest.raises(BadInput, match="cannot share one HOME"):
        planned(lab, "", subject, "platform=ssh:phone")


def test_selection(lab):
    plan = planned(lab, "", 'axes = ["cc", "env.A"]', "cc=gcc,clang-14", "env.A=left,right")

    def chosen(*arguments):
        return [plan.cells.index(cell) for cell in select(plan, *arguments).cells]

    assert chosen("GCC left", ()) == chosen("gcc and not right", ()) == [0]
    assert chosen("gcc or right", ()) == [0, 1, 3]
    assert chosen(None, ["c/s[env.A=left,cc=clang14]"]) == [2]
    assert chosen(None, (), part_of(plan.cells[3])) == [2, 3]
    with pytest.raises(BadInput, match=r"did you mean 'c/s\[cc=gcc,env.A=left\]'"):
        chosen(None, ["c/s[cc=gcc,env.A=lft]"])


def test_a_plan_file_holds_everything_but_credentials(lab, tmp_path):
    plan = planned(lab, "", 'axes = ["pkg.x"]', "pkg.x=git+https://me:secret@example.org/x,latest")
    write_plan(plan, tmp_path / "plan.json")
    assert read_plan(tmp_path / "plan.json") == plan
    text = (tmp_path / "plan.json").read_text()
    assert "secret" not in text
    for damaged, message in [
        (text[:-20], "not a plan"),
        (text.replace('"schema": 1', '"schema": 2'), "schema 2, newer"),
        (text.replace('"script.py": {', '"../x": {'), "outside the case"),
    ]:
        (tmp_path / "plan.json").write_text(damaged)
        with pytest.raises(BadInput, match=f"plan.json: .*{message}"):
            read_plan(tmp_path / "plan.json")


@given(st.lists(st.text(), unique=True), st.integers(1, 9))
def test_shards_are_complete_even_and_blind_to_order(cells, count):
    shards = shard_of(cells, count)
    sizes = [list(shards.values()).count(index) for index in range(1, count + 1)]
    assert sum(sizes) == len(cells) and max(sizes) - min(sizes) <= 1
    assert shards == shard_of(reversed(cells), count)


@pytest.mark.parametrize("text", ["0/2", "3/2", "1", "a/b", "1/0"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(BadInput):
        parse_shard(text)


def test_apple_clang_is_clang_when_planning(lab, monkeypatch):
    monkeypatch.setattr(Catalog, "measure", lambda self, axis: "apple-clang-17.0.0")
    assert ids(lab, "", 'axes = ["cc"]\nonly = { cc = "clang" }') == ["[cc=system]"]
    assert ids(lab, "", 'axes = ["cc"]\nonly = { cc = "clang>=16" }') == []
    assert ids(lab, '[[exclude]]\ncc = "clang"', 'axes = ["cc"]', "cc=system,gcc") == ["[cc=gcc]"]
