"""The dashboard at scale, on synthetic stores. Needs Chromium on PATH."""

import itertools
import os
import random
import shutil
import statistics
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import unquote, urlparse

from playwright.sync_api import Browser, sync_playwright

from bench.timing import COMPATLAB, Row, with_peak_memory
from compatlab.model.case import Case, Subject, digest
from compatlab.model.cell import Cell, make_cell
from compatlab.model.plan import SCHEMA, Plan
from compatlab.model.result import Result, Step, content_name
from compatlab.model.status import Evidence, Status, Verdict
from compatlab.store import Writer

FILTERS = ["q=clang-1", "status=fail", "surprises=1", "is.python=3.12", "columns=cc&rows=python"]

# Ends once the frame that shows the new view has been painted.
TIME_A_FILTER = """hash => new Promise(done => {
    const start = performance.now();
    addEventListener("hashchange", () => requestAnimationFrame(
        () => setTimeout(() => done(performance.now() - start))), {once: true});
    location.hash = hash;
})"""
NOTE_WHEN_READY = """addEventListener("load", () => requestAnimationFrame(
    () => setTimeout(() => window.readyAfter = performance.now())))"""
TIME_A_RENDER = """
import sys, time
from pathlib import Path
from compatlab.store import Store
start = time.perf_counter()
from compatlab.report.dashboard.site import render
render(Store(Path(sys.argv[1])), Path(sys.argv[2]))
print(time.perf_counter() - start)
"""


def some_cells(count: int) -> list[Cell]:
    combinations = itertools.product(range(10**4), ("refrt", "library"), range(5), range(5), "ABCD")
    return [
        make_cell(
            f"some_case_{case}",
            subject,
            {"python": f"3.{10 + py}", "cc": f"clang-{15 + cc}", "pkg.library": f"0.{ord(pkg)}.0"},
        )
        for case, subject, py, cc, pkg in itertools.islice(combinations, count)
    ]


def write_store(root: Path, cells: list[Cell], runs: int) -> Path:
    """One cell in five fails with a log of its own, and one in a hundred flips in each run."""
    chance = random.Random(0)
    subjects = {name: Subject(name=name, script="run.py") for name in ("refrt", "library")}
    cases = {cell.case: Case(name=cell.case, title="A bug", subjects=subjects) for cell in cells}
    known = {
        cell.id for cell in cells if cell.subject == "library" and cell.axes["cc"] < "clang-17"
    }
    for night in range(runs):
        writer = Writer(root, f"night-{night}")
        writer.add_plan(Plan(profile="nightly", cases=cases, cells=tuple(cells)), "linux-x86_64")
        for cell in cells:
            surprise = chance.random() < 0.01
            writer.add_result(*result_of(cell, night, (cell.id in known) != surprise, surprise))
    return root


def result_of(cell: Cell, night: int, fails: bool, surprise: bool) -> tuple[Result, dict[str, str]]:
    log = f"Traceback (most recent call last):\n  in {cell.id}\n" * 20
    name = content_name(log.encode()) if fails else None
    status = Status.FAIL if fails else Status.PASS
    odd = Verdict.UNEXPECTED if fails else Verdict.FIXED
    packages = {f"pkg.dependency-{index}": f"1.{night // 30}.{index}" for index in range(8)}
    result = Result(
        schema=SCHEMA,
        run=f"night-{night}",
        host="linux-x86_64",
        cell=cell.id,
        case=cell.case,
        subject=cell.subject,
        axes=cell.axes,
        status=status,
        verdict=odd if surprise else Verdict.EXPECTED,
        signature=f"error: {cell.axes['cc']} cannot select this operation" if fails else None,
        evidence=Evidence.NATIVE,
        finished=datetime.now(UTC),
        runs=(Step(status=status, exit_code=int(fails), log=name),),
        measured=cell.axes | packages | {"os": "linux", "arch": "x86_64", "libc": "glibc-2.36"},
        inputs=digest(cell.id, packages),
    )
    return result, {name: log} if name else {}


def small_render(store: Path, rounds: int) -> float:
    command = [sys.executable, "-c", TIME_A_RENDER, str(store)]
    sites = [str(store / f"site-{index}") for index in range(rounds)]
    return statistics.median(float(subprocess.check_output([*command, s])) for s in sites)


def visit(browser: Browser, index: Path) -> tuple[float, float, float]:
    """The megabytes that the page loads, the ms until it is painted, and its slowest filter."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    loaded: list[str] = []
    page.on("request", lambda request: loaded.append(unquote(urlparse(request.url).path)))
    page.add_init_script(NOTE_WHEN_READY)
    page.goto(index.as_uri())
    ready = page.wait_for_function("window.readyAfter").json_value()
    size = sum(os.path.getsize(path) for path in loaded) / 1e6
    slowest = max(page.evaluate(TIME_A_FILTER, view) for view in FILTERS)
    page.close()
    return size, ready, slowest


def measure(folder: Path, rounds: int) -> list[Row]:
    chromium = shutil.which("chromium") or sys.exit("this benchmark needs chromium on PATH")
    small = small_render(write_store(folder / "small", some_cells(18), 1), rounds)
    long = write_store(folder / "long", some_cells(274), 365)
    seconds, memory = with_peak_memory([COMPATLAB, "report", "--store", str(long)], folder)
    wide = write_store(folder / "wide", some_cells(10_000), 2)
    with_peak_memory([COMPATLAB, "report", "--store", str(wide)], folder)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        visits = [visit(browser, wide / "site/index.html") for _ in range(rounds)]
    size, ready, slowest = map(statistics.median, zip(*visits, strict=True))
    return [
        Row("rendering 18 results, imports included", f"{small:.2f} s", ""),
        Row(
            "`report` on 100,010 results in 365 runs",
            f"{seconds:.1f} s, {memory:.0f} MB",
            "10 s, 1 GB",
            seconds <= 10 and memory <= 1000,
        ),
        Row("a front page of 10,000 cells, with all it loads", f"{size:.2f} MB", "2 MB", size <= 2),
        Row("until it is painted", f"{ready:.0f} ms", "1 s", ready <= 1000),
        Row("the slowest of five filters, painted", f"{slowest:.0f} ms", "100 ms", slowest <= 100),
    ]
