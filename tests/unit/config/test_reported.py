"""A bundle's text, and its result as a stranger's file."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compatlab.api.bundles import merge
from compatlab.authoring.bundle import bundle_of
from compatlab.config import reported
from compatlab.errors import BadInput
from compatlab.model.case import Case, File, Subject

SOUND = {
    "compatlab_result": 1,
    "name": "repro",
    "script_id": "0" * 24,
    "python": "3.12.4",
    "machine": {"os": "windows", "arch": "x86_64"},
    "run": {"exit_code": 0},
    "packages": ["numpy 1.26.4"],
}


@given(st.text("'\"\\\n\r\té\u202e# ") | st.text())
def test_a_bundle_holds_any_text_exactly_and_visibly(text):
    subject = Subject(name="script", script="a.py")
    case = Case(
        name="a", title="", subjects={"script": subject}, files={"a.py": File(text.encode())}
    )
    program, names = bundle_of(case), {"__name__": "bundle"}
    exec(program.partition("# End of the reproducer.\n\nRESULT")[0], names)
    assert names["FILES"] == ({} if "\0" in text else {"a.py": text})
    assert program.replace("\n", "").replace("\t", "").isprintable()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_result_is_read_however_it_was_saved(tmp_path, encoding):
    path = tmp_path / "result.json"
    path.write_text(f"```json\n{json.dumps(SOUND, indent=1)}\n```", encoding, newline="\r\n")
    assert reported.is_result(path)
    assert reported.load(path).measured["pkg.numpy"] == "1.26.4"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(SOUND)[:90], "cut short or damaged"),
        ('{"a": 1}', "not the result of a bundle"),
        ('{"a":' * 50_000 + "1" + "}" * 50_000, "not the result of a bundle"),
        (json.dumps(SOUND) + " " * reported.MOST_BYTES, "larger than the limit"),
        (json.dumps(SOUND | {"compatlab_result": 2}), "upgrade compatlab"),
        (json.dumps(SOUND | {"python": "/tmp/python"}), "python"),
        (json.dumps(SOUND | {"run": {}}), "how the script ended"),
    ],
    ids=range(7),
)
def test_a_bad_result_is_refused_by_name_and_nothing_is_stored(tmp_path, content, message):
    good, bad = tmp_path / "good.json", tmp_path / "bad.json"
    good.write_text(json.dumps(SOUND))
    bad.write_text(content)
    with pytest.raises(BadInput, match=f"bad.json: .*{message}"):
        merge([good, bad], tmp_path / "store")
    assert not (tmp_path / "store").exists()


def test_only_releases_and_harmless_variables_can_be_followed():
    packages = ["a 1.0", "b @ https://example.org/b.whl", "c ../c", "--index-url 1", "mine 2.0"]
    variables = {
        "TZ": "Asia/Tokyo",
        "LANG": "../../x",
        "LD_PRELOAD": "x.so",
        "PYTHONWARNINGS": "all::antigravity.x",
        "BASH_ENV": "x",
    }
    changes = {"packages": packages, "unpublished": ["mine"], "variables": variables}
    found = reported.parse(json.dumps(SOUND | changes))
    assert found.listing().requirements == ("a==1.0",)
    assert found.settings == {"TZ": "Asia/Tokyo"}
    assert found.other_variables == ["LANG", "LD_PRELOAD", "PYTHONWARNINGS"]


def test_a_windows_crash_is_a_crash(tmp_path):
    path = tmp_path / "result.json"
    path.write_text(json.dumps(SOUND | {"name": "../[x]", "run": {"exit_code": 0xC0000005}}))
    ((result, _, _),) = merge([path], tmp_path / "store")[1]
    assert (result.status, result.evidence, result.case) == ("crash", "reported", "..--x-")
