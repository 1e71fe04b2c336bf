"""The manual's commands parse, its links lead somewhere, and its reference is complete."""

import re
import shlex

import click
import pytest
from markdown_it import MarkdownIt

from compatlab.cli import cli
from labs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_the_reference_has_every_command_and_flag():
    words = set(re.findall(r"[\w-]+", (ROOT / "docs/commands.md").read_text(encoding="utf-8")))
    commands = [*cli.commands.values(), *cli.commands["cache"].commands.values()]
    flags = [each for command in commands for each in command.params]
    shown = [each for each in flags if isinstance(each, click.Option) and not each.hidden]
    assert [each.opts for each in shown if not words & {*each.opts, *each.secondary_opts}] == []
    assert cli.commands.keys() - words == set()


@each_page
def test_each_command_in_a_shell_block_parses(page):
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    blocks = "".join(each.content for each in tokens if each.info in ("sh", "console"))
    for line in re.findall(r"(?m)^(?:\$ )?compatlab (.*)", blocks.replace("\\\n", "")):
        name, *arguments = shlex.split(re.split(r" [<>|] ", line)[0], comments=True)
        assert cli.commands[name].make_context(name, arguments), line


@each_page
def test_each_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
