"""What a report needs installed, and at which versions it fails and works."""

import pytest
from packaging.utils import canonicalize_name

from compatlab.authoring import bug_report
from compatlab.authoring.bug_report import ReportForm
from compatlab.config.well_known import PROJECTS


def read(text, name="repro.py", **options):
    return bug_report.read(name, text.encode(), **options)


def test_imports_become_project_names():
    found = read(
        "import os, yaml, distutils, sklearn.svm\nfrom PIL import Image\nfrom . import near\n"
        "from google import protobuf\ndef f():\n    import cv2, odd_thing\n"
        "subprocess.run([sys.executable, '-m', 'mypy'])\n"
    )
    assert [(each.name, each.origin) for each in found.needs] == [
        ("pyyaml", "import yaml"),
        ("scikit-learn", "import sklearn"),
        ("pillow", "import PIL"),
        ("protobuf", "import google"),
        ("opencv-python-headless", "import cv2"),
        ("odd-thing", "import odd_thing"),
        ("mypy", "import mypy"),
    ]
    assert [each.name for each in found.unfamiliar] == ["odd-thing"]
    assert not found.is_from_markdown


def test_optional_and_local_modules_are_not_installed(tmp_path):
    (tmp_path / "helper.py").touch()
    (tmp_path / "mine").mkdir()
    text = (
        "import helper, mine.part, made\nopen('made.py', 'w')\n"
        "try:\n    import speedup\nexcept ImportError:\n    import fallback\n"
        "if typing.TYPE_CHECKING:\n    import stubs\n"
    )
    assert read(text, folder=tmp_path).needs == ()


def test_a_named_project_replaces_the_guess():
    text = "# pip install python-odd==1.2\nimport cv2, odd, yaml\n"
    assert read(text, given=["opencv_python", "PyYAML"]).requires == ("python-odd==1.2",)


def test_syntax_of_a_newer_python_still_gives_its_imports():
    text = "import attr\nclass Box[T]: ...\n"
    assert read(text).requires == read(f"```\n{text}```", "a.md").requires == ("attrs",)


HEADER = '# /// script\n# requires-python = ">=3.10"\n# dependencies = ["odd<2"]\n# ///\nimport x\n'


def test_a_header_is_complete_and_is_trusted_only_in_ones_own_script():
    own, pasted = read(HEADER), read(f"```python\n{HEADER}```", "issue.md")
    assert own.requires == pasted.requires == ("odd<2",)
    assert own.bad.requires_python == pasted.bad.requires_python == ">=3.10"
    assert (own.unfamiliar, pasted.unfamiliar) == ((), pasted.needs)


def test_a_well_known_name_at_a_url_is_not_trusted():
    text = "`pip install 'numpy @ https://example.org/n.zip'`\n```\nimport numpy\n```"
    assert [each.name for each in read(text, "a.md").unfamiliar] == ["numpy"]


@pytest.mark.parametrize(
    ("name", "content", "form", "saved_as"),
    [
        ("a.py", "print(1)\r\n".encode("utf-16"), ReportForm.SCRIPT, "a.py"),
        ("a.py", b"# coding: latin-1\nprint('\xe9')\n", ReportForm.SCRIPT, "a.py"),
        ("a.sh", b"echo import numpy\n", ReportForm.SCRIPT, "a.sh"),
        ("-", b'"""\n```\n>>> 1\n```\n"""\nprint(1)\n', ReportForm.SCRIPT, "repro.py"),
        ("-", b"#!/bin/sh\necho\n", ReportForm.SCRIPT, "repro"),
        ("-", b"def test_a(): ...\n", ReportForm.TESTS, "repro.py"),
    ],
)
def test_a_script_is_left_as_it_is(name, content, form, saved_as):
    found = bug_report.read(name, content)
    assert (found.form, found.name, found.script) == (form, saved_as, content)
    assert found.requires == ("pytest",) * (form == ReportForm.TESTS)


@pytest.mark.parametrize(
    ("prose", "bad", "good"),
    [
        ("I use pandas 2.2.1.", "2.2.1", None),
        ("With `pandas==2.2.1` on Python 3.11", "2.2.1", None),
        ("Since pandas v2.2 this raises.", "2.2.*", None),
        ("It worked in pandas 2.1.4, but fails with 2.2.0.", "2.2.0", "2.1.4"),
        ("Works on 2.1.4 and fails on 2.2.0", "2.2.0", "2.1.4"),
        ("It does not work in pandas 2.2.0. Downgrading to 2.1.4 helps.", "2.2.0", "2.1.4"),
        ("After upgrading pandas from 2.1.4 to 2.2.0 I get this", "2.2.0", "2.1.4"),
        ("### Pandas version\n\n2.2.1", "2.2.1", None),
        ("Works:\n```\npandas==2.1.4\n```\nBroken:\n```\npandas==2.2.0\n```", "2.2.0", "2.1.4"),
        ("I have pandas 2.2.\n```\npandas : 2.2.3\n```", "2.2.3", None),
        ("It is working incorrectly with pandas 2.2.0", "2.2.0", None),
        ("pandas 2.2.0 and pandas 2.1.4 differ", "2.2.0", "2.1.4"),
        ("It fails with pandas 2.2.0, and is fixed in 2.2.1.", "2.2.0", "2.2.1"),
        ("It takes 2.5 seconds, or up to 3.5, on Ubuntu 22.04.", None, None),
        ("The call fails in 2.5 seconds.", None, None),
        ("See https://example.org/pandas/2.1.0", None, None),
    ],
)
def test_versions_in_the_text(prose, bad, good):
    found = read(f"```python\nimport pandas\n```\n{prose}", "issue.md")
    pins = (found.bad.pin_of("pandas"), found.good.pin_of("pandas"))
    assert [pin and pin.version for pin in pins] == [bad, good]
    assert found.requires == (f"pandas=={bad}" if bad else "pandas",)


@pytest.mark.parametrize(
    ("prose", "python", "system", "good"),
    [
        (
            "Fine on Python 3.11, but it hangs on Python 3.12.1 under Windows",
            "3.12.1",
            "windows",
            "3.11",
        ),
        ("```\n3.9.18 (main, Sep 7 2023) [GCC 11] on linux\n```", "3.9.18", "linux", None),
        (
            '```\n  File "/Users/a/lib/python3.10/x.py", line 1\nKeyError: 1\n```',
            "3.10",
            "macos",
            None,
        ),
        ("It works on Linux. Rolling windows are wrong.", None, None, None),
    ],
)
def test_the_interpreter_and_system_in_the_text(prose, python, system, good):
    found = read(f"```python\nimport os\n```\n{prose}", "issue.md")
    assert (found.bad.python, found.bad.system, found.good.python) == (python, system, good)


def test_well_known_names_are_spelt_as_an_index_does():
    assert {canonicalize_name(name, validate=True) for name in PROJECTS} == PROJECTS


@pytest.mark.parametrize(
    ("prose", "required"),
    [
        ("We are still on zarr < 3.", "zarr<3"),
        ("It needs `zarr>=2.16,<3`", "zarr<3,>=2.16"),
        ("As a workaround, pin zarr<3.", "zarr"),
        ("It works with zarr < 3.", "zarr"),
        ("I have zarr 3.0.1. With zarr<3 there was another message.", "zarr==3.0.1"),
    ],
)
def test_a_range_in_the_text_reaches_the_requirement(prose, required):
    assert read(f"```python\nimport zarr\n```\n{prose}", "issue.md").requires == (required,)


def test_every_version_in_the_text_is_kept_for_the_search():
    found = read("```python\nimport a, b\n```\nIt works on 0.56.4, and fails on 0.57.0.", "a.md")
    assert found.numbers == ("0.56.4", "0.57.0")
