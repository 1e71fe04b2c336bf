"""Fixtures that open the dashboard in real Chromium."""

import os
import shutil
from collections import Counter
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from support import need

TIMEOUT_MS = 15_000
PHONE = {"width": 375, "height": 700}
SERIOUS_FINDINGS = """async () => {
    const { violations } = await axe.run({ preload: false, resultTypes: ["violations"] });
    const serious = violations.filter(each => ["serious", "critical"].includes(each.impact));
    return serious.map(each => [each.id, each.nodes[0].html]);
}"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    need(chromium, "Chromium")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a page. Any script error, dialog or request to another place fails the test."""
    contexts, problems = [], []

    def visit(where, fragment="", **options):
        url = where.as_uri() if isinstance(where, Path) else where
        home = url.rpartition("/")[0].removesuffix("/cases").removesuffix("/environments")
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(home) or problems.append(sent.url))
        page.goto(url + fragment)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert problems == []


def tones(page):
    """How many cells of each tone the matrix shows, folded ones included."""
    read = "marks => marks.map(mark => [mark.classList[1], Number(mark.dataset.count ?? 1)])"
    counts = Counter()
    for tone, count in page.locator(".matrix .m").evaluate_all(read):
        counts[tone] += count
    return counts


def serious_findings(page):
    """What axe-core finds wrong with a page's accessibility."""
    axe = os.environ.get("COMPATLAB_AXE", "")
    need(Path(axe).is_file(), "axe-core, with COMPATLAB_AXE naming its axe.min.js")
    page.add_script_tag(path=axe)
    return page.evaluate(SERIOUS_FINDINGS)
