"""Transcripts and notebooks become scripts that print what the prompt printed."""

import json
import subprocess
import sys

import pytest

from compatlab.authoring import bug_report
from compatlab.authoring.bug_report import ReportForm
from compatlab.errors import BadInput

HEADER = "Traceback (most recent call last):\n  ...\n"


def read(text, name="-"):
    return bug_report.read(name, text.encode())


@pytest.fixture
def run(tmp_path):
    def run(found):
        for name, content in {found.name: found.script, **found.files}.items():
            (tmp_path / name).write_bytes(content)
        command = [sys.executable, "-S", found.name]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    "text",
    [
        ">>> x = 'é'; x * 2\n'éé'\n>>> None\n>>> _ + '!'\n'éé!'\n>>> 1, 2  # a pair\n(1, 2)",
        ">>> for i in range(2):\n...     i\n...\n0\n1\n>>> def f():\n...     5\n...\n>>> f()",
        "Python 3.12.1\n  >>> [1,\n  ...  2]\n  [1, 2]\n  >>> print('a')\n  a\n  >>>",
        ">>> for i in (1,\n>>>           2):\n>>>     print(i)\n1\n2",
        ">>> d = {\n  'a': 1,\n}\n>>> d\n{'a': 1}",
        "In [1]: 1\n   ...: 2\nOut[1]: 2\n\nIn [2]: 3;\n\nIn [3]: Out[1] + _1\nOut[3]: \n4",
        "In [1]: %matplotlib\nIn [2]: %time x = 7\nIn [3]: x?\nIn [4]: (x\n ...: %x)\nOut[4]: 0",
        "In [1]: %%time\n   ...: if 1:\n   ...:     !ls\n   ...: 5\nOut[1]: 5",
        "In [1]: import asyncio\nIn [2]: x = await asyncio.sleep(0, 4)\nIn [3]: x\nOut[3]: 4",
        "In [1]: %env MODE=fast\nIn [2]: display(os.environ['MODE'])\n'fast'",
        ">>> 1\n1\n>>> from __future__ import annotations\n>>> sys = 2\n>>> sys\n2",
    ],
)
def test_the_script_prints_what_the_reporter_saw(run, text):
    found = read(text.replace("\n", "\r\n"))
    ran = run(found)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert ran.stdout.strip() == found.quote.printed != ""
    assert found.form == (ReportForm.IPYTHON if "In [" in text else ReportForm.TRANSCRIPT)


def test_the_last_error_is_the_bug_and_earlier_ones_do_not_end_the_script(run):
    found = read(
        f">>> prnt(1)\n{HEADER}NameError: name 'prnt' is not defined\n"
        f'>>> 1 +\n  File "<stdin>", line 1\nSyntaxError: invalid syntax\n'
        f">>> 1 / 0\n{HEADER}ZeroDivisionError: division by zero\n"
        f">>> {{}}['a']\n{HEADER}KeyError: 'a'\n\nThis used to return nothing at all.\n>>> 2\n2"
    )
    ran = run(found)
    assert ran.stderr.splitlines()[-1] == found.quote.exception == "KeyError: 'a'"
    assert found.quote.traceback == f"{HEADER}KeyError: 'a'"
    assert [each.text for each in found.skipped] == ["1 +"]
    assert not found.undefined


def test_versions_shown_at_the_prompt_are_read_and_not_printed():
    found = read(">>> import numpy as np; np.__version__\n'1.26.4'\n>>> np.ones(1)\narray([1.])")
    assert found.requires == ("numpy==1.26.4",)
    assert b"__version__" not in found.script
    assert found.quote.printed == "array([1.])"


def test_a_crash_is_seen():
    found = read(">>> import ctypes\n>>> ctypes.string_at(0)\nSegmentation fault (core dumped)")
    assert (found.quote.crash, found.quote.printed) == ("SIGSEGV", "")


def test_a_transcript_saved_as_py_is_still_a_transcript():
    assert read(">>> 1\n1\n", "repro.py").form == ReportForm.TRANSCRIPT


def notebook(*cells, language="python"):
    metadata = {"language_info": {"name": language, "version": "3.11.4"}}
    return json.dumps({"cells": list(cells), "metadata": metadata, "nbformat": 4})


def cell(source, *outputs):
    return {"cell_type": "code", "source": source.splitlines(True), "outputs": list(outputs)}


def test_a_notebook(run):
    error = {"ename": "Odd", "evalue": "no", "traceback": ["\x1b[0;31mOdd\x1b[0m: no"]}
    text = notebook(
        {"cell_type": "markdown", "source": "It worked with rich 13.0.0."},
        cell("%pip install -q rich==14.0.0 obscure-thing\n!rm -rf data"),
        cell("%%writefile helper.py\nclass Odd(Exception): ..."),
        cell("%%writefile ../outside.py\n1"),
        cell("import helper\nprint('a')\n1\n2", {"text": ["a\n"]}, {"data": {"text/plain": ["2"]}}),
        cell("raise helper.Odd('no')", error),
    )
    found = read(text, "bug.ipynb")
    ran = run(found)
    assert ran.stdout.strip() == found.quote.printed == "a\n2"
    assert (ran.returncode, found.quote.exception) == (1, "Odd: no")
    assert found.requires == ("rich==14.0.0", "obscure-thing")
    assert [each.name for each in found.unfamiliar] == ["obscure-thing"]
    assert (found.bad.python, found.good.requirements) == ("3.11.4", ("rich==13.0.0",))
    assert [each.text for each in found.skipped] == ["!rm -rf data", "%%writefile ../outside.py"]
    assert read(text).form == ReportForm.NOTEBOOK


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"cells": [', "not a notebook"),
        (notebook(cell("1"), language="julia"), "only Python"),
        (notebook(cell("%ls")), "no Python input"),
        ("", "empty"),
    ],
)
def test_a_bad_notebook_is_named(text, message):
    with pytest.raises(BadInput, match=f"bug.ipynb: .*{message}"):
        read(text, "bug.ipynb")


def test_an_ipython_traceback_that_is_cut_short_still_names_its_class():
    header = f"{'-' * 40}\nerror       Traceback (most recent call last)"
    found = read(f"In [1]: import re\n\nIn [2]: re.compile('(')\n{header}\n----> 1 re.compile('(')")
    assert found.quote.exception == "error"
