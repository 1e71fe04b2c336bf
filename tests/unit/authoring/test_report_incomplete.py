"""Reports that leave something out: an import, the code, a line's end, an exception's class."""

import subprocess

import pytest

from compatlab.authoring import bug_report
from compatlab.authoring.bug_report import quote
from compatlab.errors import BadInput

SITE = "/v/lib/python3.11/site-packages"
BUILD_LOG = "  ValueError: odd key\n  [end of output]\nerror: subprocess-exited-with-error"


def read(*parts, given=()):
    return bug_report.read("issue.md", "\n".join(parts).encode(), given=given)


def block(*lines, language=""):
    return "\n".join([f"```{language}", *lines, "```"])


def lines(found):
    return found.script.decode().splitlines()


@pytest.mark.parametrize(
    ("prose", "module", "requires"),
    [("", "idna", "idna"), ("", "jwt", "pyjwt"), ("On oddlib 2.0.1:", "oddlib", "oddlib==2.0.1")],
)
def test_a_lone_expression_may_use_a_package_as_a_module(prose, module, requires):
    found = read(prose, block(f"{module}.encode('a') == 1", language="python"))
    assert lines(found)[-2:] == [f"import {module}", f"_echo({module}.encode('a') == 1)"]
    assert found.requires == (requires,)


def test_an_expression_on_the_reporters_variable_is_no_code():
    with pytest.raises(BadInput, match="found no code"):
        read("Since 2.0.1:", block("table.sort('a')", language="python"))


def test_output_that_repeats_the_input_is_quoted_without_it():
    code = "idna.encode('a')"
    found = read(block(code, language="python"), "Output:", block(code, "b'b'"))
    assert found.quote.printed == "b'b'"


@pytest.mark.parametrize(
    "pasted",
    [
        "struct.error: unpack needs 4 bytes",
        "socket.timeout: timed out",
        "packaging.version.InvalidVersion: not a version",
        "odd.exceptions.Refused: no",
        "raise Refused(reason)\nRefused: no",
        "    raise odd.refusal(reason)\nodd.core.refusal: no",
        '  File "a.py", line 3, in f\n    g()\n    ^^^\nRefused: no',
    ],
)
def test_an_exception_may_have_any_name(pasted):
    found = read(block(pasted, language="python"), block("import idna\nidna.encode('')"))
    assert found.quote.exception == pasted.rpartition("\n")[2]
    assert lines(found)[-1] == "_echo(idna.encode(''))"


@pytest.mark.parametrize(
    "printed",
    ["os.name: posix", "setup.cfg: not found", "torch.Size: 3", "a.DataFrame: 3", "Ok: no"],
)
def test_a_labelled_value_is_no_exception(printed):
    assert quote.in_output(printed) == quote.Quote(printed)


def test_a_raise_at_the_end_of_the_code_stays_code():
    found = read(block("from odd import Refused", "raise Refused('no')", "Refused: no"))
    assert lines(found)[-1] == "raise Refused('no')"


@pytest.mark.parametrize(
    "pasted",
    [
        r"x = f(y)\nKeyError: 'a'",
        r'{"log": "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\n'
        r"""    g()\nKeyError: 'a'\n"}""",
    ],
)
def test_an_error_pasted_from_a_string_has_its_lines_back(pasted):
    assert quote.in_output(pasted).exception == "KeyError: 'a'"


@pytest.mark.parametrize("pasted", [r"'one\ntwo'", r"ValueError: odd 'a\nKeyError: b'"])
def test_other_escapes_stay(pasted):
    found = quote.in_output(pasted)
    assert (found.exception or found.printed) == pasted


def test_pythons_own_message_tells_its_class():
    found = read(block("import idna"), "It says `module 'idna' has no attribute 'x'`.")
    assert found.quote.exception == "AttributeError: module 'idna' has no attribute 'x'"


@pytest.mark.parametrize(
    "end", ['print(f"got {len(nam', "other = [1,", "for each in name:", "name."]
)
def test_a_statement_that_is_cut_off_is_not_output(end):
    found = read("```python", "import idna", "name = idna.encode('a')", end)
    assert (lines(found)[-1], found.quote.printed) == ("_echo(name)", "")
    assert found.skipped[0].reason == "a statement that is cut off"


def test_output_that_is_cut_off_is_still_output():
    assert read("```", "import idna", "print(1)", "array([1, 2,").quote.printed == "array([1, 2,"


@pytest.mark.parametrize(
    ("text", "code", "requires"),
    [
        (f"`TypeError: no slots` from `{SITE}/odd/parts/a.py`", "import odd.parts.a", "odd"),
        ("PyYAML 6.0.1 on Ubuntu 22.04: `TypeError: no slots`", "import yaml", "pyyaml==6.0.1"),
        ("OS version: 13.1\nOdd version: 1.2.3\n\n`TypeError: no`", "import odd", "odd==1.2.3"),
        (
            "scipy 1.14.0: `ImportError: scipy.misc.a is gone`",
            "import scipy.misc.a",
            "scipy==1.14.0",
        ),
        (
            "It warns:\n" + block(f"{SITE}/odd/__init__.py:3: UserWarning: old", "1 passed"),
            "import odd",
            "odd",
        ),
    ],
)
def test_an_error_without_code_imports_the_package_that_is_named(text, code, requires):
    found = read(text)
    assert (lines(found), found.requires, found.quote.printed) == ([code], (requires,), "")
    assert code in found.remarks[0] and found.is_from_markdown


@pytest.mark.parametrize(
    "text", ["After upgrading 1.2.3 on Ubuntu 22.04: `TypeError: no`", "numpy 2.0.0 feels slow."]
)
def test_a_guess_needs_an_error_and_a_package(text):
    with pytest.raises(BadInput, match="found no code"):
        read(text)


def test_the_user_may_name_the_package():
    assert lines(read("`TypeError: no slots`", given=["Pillow"])) == ["import PIL"]
    assert read(block(BUILD_LOG), given=["odd"]).is_install


def test_a_build_log_without_a_name_takes_it_from_the_text():
    found = read("odd==1.2 with setuptools 70.0.0:", block(BUILD_LOG))
    assert (found.is_install, [need.name for need in found.needs]) == (True, ["odd"])
    with pytest.raises(BadInput, match="names no project; name it with --with"):
        read("With setuptools 70.0.0:", block(BUILD_LOG))


def test_a_fragment_yields_to_the_import_that_a_traceback_shows():
    frame = f'  File "{SITE}/odd/a.py", line 3, in <module>\n    import b'
    found = read(block("x = helper(y)"), block(frame, "ImportError: no"))
    assert lines(found) == ["import odd.a"]


def test_a_warning_before_a_cut_traceback_is_not_the_bug():
    log = "a.py:3: SyntaxWarning: odd\nTraceback (most recent call last):\n  File"
    assert not read(block("import idna"), block(log)).quote.warning


def test_a_file_that_is_shown_after_the_command_is_its_output(tmp_path):
    found = read(block("$ cat a.py", "x=1", "$ black a.py", "done", "$ cat a.py", "", "x  = 1"))
    assert (lines(found)[0], found.files) == ("black a.py", {"a.py": b"x=1\n"})
    (tmp_path / "a.py").write_text("\nx  = 1\n")
    shown = subprocess.check_output(["sh", "-c", lines(found)[1]], cwd=tmp_path).decode()
    assert shown.strip() == found.quote.printed == "¶\nx··=·1¶"


def test_a_version_belongs_to_the_package_if_its_sentence_is_about_releases():
    found = read("It looks odd in 3.1.0, but it passed in 3.0.2.", block("import idna"))
    assert (found.requires, found.good.requirements) == (("idna==3.1.0",), ("idna==3.0.2",))
