"""Finding the reproducer, and what was seen, in a Markdown report."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compatlab.authoring import bug_report
from compatlab.authoring.bug_report import ReportForm
from compatlab.errors import BadInput

CODE = "import yaml\nprint(yaml.safe_load('a'))"
ERROR = 'Traceback (most recent call last):\n  File "x.py", line 2, in <module>\nyaml.Oops: bad'


def read(*parts, name="issue.md"):
    return bug_report.read(name, "\n".join(parts).replace("\n", "\r\n").encode())


def block(text, language=""):
    return f"```{language}\n{text}\n```"


def script(found):
    return found.script.decode().strip()


@pytest.mark.parametrize(
    "text",
    [
        block(CODE, "python"),
        block(CODE),
        block(CODE, "Python3"),
        block(CODE, "shell"),
        f"~~~py\n{CODE}\n~~~",
        f"Try this: ```python\n{CODE}```",
        f"```{CODE}\n```",
        f"```python\n{CODE}",
        f"<details><summary>Code</summary>\n{block(CODE)}\n</details>",
        f"<pre><code>{CODE}</code></pre>".replace("'", "&#39;"),
        "Try this:\n\n    " + CODE.replace("\n", "\n    "),
        "1. Run:\n   " + block(CODE).replace("\n", "\n   "),
        "> " + block(CODE).replace("\n", "\n> "),
        f"<!-- For example:\n{block('import template')}\n-->\n{block(CODE)}",
        f"I forgot the fences.\n\n{CODE}\n",
        block(f'$ python -c "{CODE}"', "console"),
        block(f"python3 - <<'EOF'\n{CODE}\nEOF", "bash"),
        block(f"$ cat bug.py\n{CODE}\n$ python bug.py\na"),
    ],
)
def test_the_code_is_found_however_it_was_pasted(text):
    found = read(text)
    assert (script(found), found.requires) == (CODE, ("pyyaml",))
    assert found.is_from_markdown


ISSUE = f"""### Steps to reproduce
{block("pip install -U 'pyyaml==6.0.1' rich -r dev.txt  # in a new venv", "bash")}
{block(CODE, "python")}
{block(f"$ TZ=UTC python bug.py --fast 2>&1{chr(10)}first{chr(10)}{ERROR}", "console")}
### Expected behavior
{block("a")}
### Workaround
{block("import ruamel.yaml", "python")}
{block("pip install other")}
### Environment
<details>

Package Version
------- -------
click   8.1.7
rich    13.7.0
</details>

- [ ] Windows
- [x] macOS on an Apple M2 Pro
- Python version: 3.12.1
"""


@pytest.mark.parametrize(
    "text",
    [
        f"title:\tIt broke\nstate:\tOPEN\nlabels:\t\nnumber:\t1\n--\n{ISSUE}",
        json.dumps({"title": "It broke", "body": ISSUE}),
    ],
)
def test_a_whole_issue_from_gh(text):
    found = read(text, name="-")
    assert (found.form, found.title, script(found)) == (ReportForm.ISSUE, "It broke", CODE)
    assert (found.args, found.variables) == (("--fast",), {"TZ": "UTC"})
    assert (found.quote.printed, found.quote.traceback) == ("first", ERROR)
    assert (found.quote.exception, found.quote.expected) == ("yaml.Oops: bad", ("a",))
    assert found.requires == ("pyyaml==6.0.1", "rich==13.7.0")
    assert found.bad.pin_of("click").origin == "pip list"
    assert (found.bad.python, found.bad.system, found.bad.machine) == ("3.12.1", "macos", "aarch64")
    assert [each.text for each in found.skipped] == ["import ruamel.yaml", "-r dev.txt"]


def test_pieces_are_joined_and_quoted_source_is_left_out():
    found = read(
        block("import json\na = json.loads('1')"),
        block("b = 2"),
        "The library does this:",
        block("if a:\n    self.cache = helper(a)", "python"),
        block("if a:\n    return b", "python"),
        "Then",
        block("a + b", "python"),
        "gives",
        block("4"),
        "but I expected",
        block("3"),
    )
    assert script(found).splitlines()[1:] == [
        "import json",
        "a = json.loads('1')",
        "b = 2",
        "_echo(a + b)",
    ]
    assert (found.quote.printed, found.quote.expected) == ("4", ("3",))


@pytest.mark.parametrize(
    "parts",
    [
        [block("import os\nprint(1)"), block(CODE), block(ERROR)],
        ["This works:", block("import os\nprint(1)"), "This does not work:", block(CODE)],
        [block(CODE), "Another way:", block("import os\nprint(1)")],
        [block("import os\nprint(1)"), block(f"{CODE}\n{ERROR}")],
    ],
)
def test_of_several_scripts_the_failing_one_is_taken(parts):
    found = read(*parts)
    assert script(found) == CODE
    assert [each.text for each in found.skipped] == ["import os"]


def test_named_blocks_become_files_beside_the_script():
    found = read(
        "`shapes.py`:",
        block("SIDES = 3"),
        "data.csv",
        block("a,b\n1,2", "csv"),
        block("# main.py\nimport shapes\nprint(open('data.csv').read())"),
    )
    assert (found.name, found.requires) == ("main.py", ())
    assert found.files == {"shapes.py": b"SIDES = 3\n", "data.csv": b"a,b\n1,2\n"}


def test_a_report_cannot_name_a_file_outside_its_folder():
    found = read(block("cat > /tmp/a.txt <<E\nx\nE", "sh"), block("print(open('/tmp/a.txt'))"))
    assert not found.files


def test_a_test_stays_a_test():
    found = read(block("def test_a():\n    assert 0"))
    assert (found.name, found.requires) == ("test_repro.py", ("pytest",))


def test_a_checker_is_run_on_the_code():
    found = read(
        block("x: int = ''", "python"), block("$ mypy --strict a.py\nSuccess"), "mypy 1.8.0"
    )
    assert (found.name, found.script) == ("repro.sh", b"mypy --strict a.py\n")
    assert (found.files, found.requires) == ({"a.py": b"x: int = ''\n"}, ("mypy==1.8.0",))
    assert found.quote.printed == "Success"


def test_a_failed_installation_needs_no_code():
    found = read(block("$ pip install pyyaml==5.4.1\nerror: failed\nAttributeError: sources"))
    assert (found.requires, found.quote.exception) == (
        ("pyyaml==5.4.1",),
        "AttributeError: sources",
    )


def test_usual_imports_are_added_and_other_gaps_are_named():
    found = read(block("df = pd.DataFrame(rows)\ndf.sum()  # wrong\ndf.info()\nlen(df)", "python"))
    assert (found.requires, found.undefined) == (("pandas",), ("rows",))
    assert script(found).endswith("_echo(df.sum())  # wrong\ndf.info()\n_echo(len(df))")


def test_code_that_is_cut_short_is_named():
    found = read(block(f"{CODE}\nprint 'old'"))
    assert (script(found), found.skipped[0].text) == (CODE, "print 'old'")


def test_prose_around_a_transcript_makes_it_a_strangers_report():
    found = read("Please look at this.", "", ">>> 1 + 1", "3", name="-")
    assert (found.is_from_markdown, found.quote.printed) == (True, "3")


def test_an_errors_advice_is_not_installed():
    found = read(block(CODE), block("ImportError: missing. Run\n  pip install extra-thing"))
    assert found.requires == ("pyyaml",)


def test_a_report_without_code_says_what_to_do():
    with pytest.raises(BadInput, match=r"standard input: found no code.*\.py file"):
        read("It is slow.", block("{'a': 1}", "json"), name="-")


SCRAPS = [
    *ISSUE.splitlines(),
    *ERROR.splitlines(),
    *(
        ">>> x",
        "... y",
        "In [1]: %time",
        "In [2]:",
        "   ...: (",
        "```",
        "$ cat <<E",
        "$ python -c '",
    ),
    *(
        "pip install 'a",
        "import é",
        "import _x",
        "# /// script",
        "x = '\0'",
        '%env A="\'"',
        "    z",
    ),
    *("numpy 1.x", "pip install a==1.* ./b c[", "import a_.b", "%%writefile a.py", "<pre>", "\f"),
]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(SCRAPS), max_size=12), st.sampled_from(["-", "a.md", "a.py"]))
def test_any_text_gives_a_report_or_a_clear_error(lines, name):
    try:
        found = read(*lines, name=name)
    except BadInput as error:
        assert str(error).startswith(("standard input: ", f"{name}: "))
    else:
        assert len(found.requires) == len(found.needs)


def test_two_outputs_with_no_word_on_which_is_wrong_are_not_taken_for_the_bug():
    step = "python -c \"import yaml; print(yaml.safe_load('1e3'))\""
    found = read(
        "The output has changed:\n",
        "1. pip install pyyaml==5.4",
        f"2. {step}\n> 1e3",
        "3. pip install pyyaml==6.0.1",
        f"4. `{step}`\n> 1000.0",
    )
    assert script(found) == "import yaml; print(yaml.safe_load('1e3'))"
    assert (found.quote.printed, found.skipped) == ("", ())
    assert (found.bad.requirements, found.good.requirements) == (
        ("pyyaml==6.0.1",),
        ("pyyaml==5.4",),
    )


def test_a_traceback_that_is_cut_off_gets_only_a_hint_from_the_prose():
    found = read("With v22.0 this raises KeyError", block(CODE), block(ERROR.rpartition("\n")[0]))
    assert (found.quote.exception, found.hints, found.numbers) == ("", ("KeyError",), ("22.0",))


def test_a_program_may_be_started_by_the_name_of_its_function():
    code = "import click\ndef greet(): ...\nif __name__ == '__main__':\n    greet()"
    found = read(block(code), block("$ greet --loud\nError: no such option"))
    assert (found.args, found.skipped) == (("--loud",), ())


def test_a_test_that_leaves_out_its_import_and_quotes_pytest():
    test = "def test_load():\n    assert tomlkit.parse('') == 1"
    quoted = f"____ test_load ____\n\n    {test}\nE       assert {{}} == 1"
    found = read("It passes on 0.13.2:", block(test), "On 0.13.3:", block(quoted))
    assert script(found).startswith("import tomlkit\n")
    assert found.good.requirements == ("tomlkit==0.13.2",)
    assert not found.quote.printed and found.quote.exception == "AssertionError: assert {} == 1"


@pytest.mark.parametrize(
    "parts",
    [
        [block(f"$ cat x.py\n{CODE}\n$ python3.10 x.py\none\n$ python3.11 x.py\ntwo")],
        [block(CODE), block("$ TZ=UTC python x.py\none\n$ TZ=CET python x.py\ntwo")],
        [block(CODE), "With 5.4:", block("one"), "With 6.0:", block("two")],
        [block(CODE), "Before:", block("one"), "After:", block("two")],
        [block(">>> print(len)\none"), "and", block(">>> print(len)\ntwo")],
    ],
)
def test_of_two_outputs_of_the_same_code_neither_is_taken_for_the_wrong_one(parts):
    seen = read(*parts).quote
    assert (seen.printed, seen.unlabelled_outputs) == ("", ("one", "two"))


def test_the_command_that_starts_the_prompt_is_no_code():
    found = read(block(f"pip install -U pyyaml\npython\n{CODE}"))
    assert (script(found), found.undefined) == (CODE, ())


@pytest.mark.parametrize(
    "prose",
    [
        "The error happens with pyyaml 6.0.1 but not with 5.4.1.",
        "It works in pyyaml 5.4.1, but not in 6.0.1.",
        "After upgrading to 6.0.1 from 5.4.1, it is broken.",
    ],
)
def test_one_sentence_names_the_failing_and_the_passing_release(prose):
    found = read(prose, block(CODE))
    assert (found.requires, found.good.requirements) == (("pyyaml==6.0.1",), ("pyyaml==5.4.1",))


@pytest.mark.parametrize(
    ("more", "prose", "is_shown"),
    [
        ("", "`result` is wrong.", True),
        ("", "It is slow.", False),
        ("print(1)\n", "`result`", False),
    ],
)
def test_silent_code_shows_the_variable_that_the_prose_speaks_of(more, prose, is_shown):
    found = read(block(f"import yaml\n{more}result = yaml.safe_load('a')"), prose)
    assert script(found).endswith("_echo(result)") == is_shown


def test_a_second_output_much_like_the_first_is_of_another_run():
    first, second = "[{'name': 'a [b]'}]", "[{'name': 'a 91b]'}]"
    found = read(block(CODE, "python"), "Output, then and today:", block(first), block(second))
    assert (found.quote.printed, found.quote.unlabelled_outputs) == ("", (first, second))
    found = read(block(CODE, "python"), "Output:", block(first), block("exit status 0"))
    assert (found.quote.printed, found.quote.unlabelled_outputs) == (first, ())


def test_of_two_pythons_with_two_outputs_the_newer_is_the_start():
    runs = "$ python3.9 test.py\nhello A\n$ python3.11 test.py\nhello E.A"
    found = read(block(CODE, "python"), block(runs))
    assert (found.bad.python, found.good.python) == ("3.11", "3.9")
    assert not found.skipped
    found = read("It works on Python 3.11.", block(CODE, "python"), block(runs))
    assert found.good.python == "3.11"


def test_an_import_in_a_sentence_is_the_reproducer_of_a_quoted_error():
    found = read("`import yaml` fails with", block("ImportError: cannot import name 'etree'"))
    assert (script(found), found.quote.exception[:11]) == ("import yaml", "ImportError")
    with pytest.raises(BadInput, match="found no code"):
        read("Should `import yaml` be quicker?")
