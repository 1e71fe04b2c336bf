"""`--help`, and the match between flags and the keywords of the Python interface."""

import inspect
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

import compatlab
from compatlab.cli import SECTIONS, cli


@pytest.mark.parametrize("name", cli.commands)
def test_help_lists_each_command_with_a_whole_summary_and_an_example_that_parses(name):
    command = cli.commands[name]
    shown = " ".join(CliRunner().invoke(cli, ["--help"]).stdout.split())
    summary, example = command.help.splitlines()[0], command.epilog.splitlines()[-1].strip()
    assert f"{name} {summary} {example}" in shown and all(title in shown for title in SECTIONS)
    _, _, called, *arguments = shlex.split(example)
    assert called == name
    command.make_context(name, arguments)


@pytest.mark.parametrize("function", ["run", "try_script", "bisect"])
def test_every_flag_is_a_keyword_of_the_python_interface(function):
    flags = {flag.name for flag in cli.commands[function.removesuffix("_script")].params}
    keywords = set(inspect.signature(getattr(compatlab, function)).parameters)
    assert flags - {"as_json", "markdown"} == keywords - {"on_event"}


def test_help_imports_nothing_slow():
    code = "import sys, compatlab.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "click" in loaded.split()
    assert not {"compatlab.api", "msgspec", "packaging", "rich"} & set(loaded.split())
