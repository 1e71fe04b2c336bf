"""The dashboard, as a folder of static files or as one file."""

from collections.abc import Collection, Iterator
from pathlib import Path

from markupsafe import Markup

from compatlab.model.result import content_name
from compatlab.report.dashboard import datafile, pages, payload
from compatlab.report.dashboard.badge import badge_svg
from compatlab.report.dashboard.data import Board
from compatlab.report.dashboard.feed import feed_xml
from compatlab.report.dashboard.findings import optional
from compatlab.report.dashboard.folder import SiteFolder, site_folder
from compatlab.report.dashboard.store_flag import StoreFlag, store_flag
from compatlab.report.text import script_call
from compatlab.store import Store

__all__ = ["render", "single_file"]


def render(store: Store, out: Path, *, name_store: bool = False) -> Path:
    """Write the site, and return the path of its front page.

    Its commands get `--store` if it lies in the store, or with `name_store`.

    Files that pages load are named after their content and written first. So at every moment,
    and after a kill, each page in the folder is whole and has all that it needs.
    """
    with site_folder(out) as folder:
        board = Board(store)
        logs = set()
        for name, script in payload.log_scripts(board):
            folder.write(f"logs/{name}.js", script)
            logs.add(name)
        lazy = {key: _add(folder, f"{key}.js", text) for key, text in _lazy_scripts(board, logs)}
        named = name_store or out.resolve().is_relative_to(store.root.resolve())
        flag = store_flag(store.root, out) if named else StoreFlag()
        matrix = payload.matrix_script(board, flag) + script_call("paths", lazy)
        links = {
            "style": _add(folder, "style.css", pages.stylesheet()),
            "app": _add(folder, "app.js", pages.script()),
            "matrix": _add(folder, "matrix.js", matrix),
        }
        for name, text in list(_documents(board, links)):
            folder.write(name, text)
    return out / "index.html"


def single_file(store: Store, cases: Collection[str] = ()) -> str:
    """The front page, the pages of the cases and every log, as one document."""
    board = Board(store, cases)
    logs = dict(payload.log_scripts(board))
    scripts = [
        pages.script(),
        payload.matrix_script(board, store_flag(store.root, None)),
        *(script for _, script in _lazy_scripts(board, logs)),
        *logs.values(),
    ]
    inline = {"style": Markup(pages.stylesheet()), "scripts": Markup("".join(scripts))}
    return pages.fill("single.html", board=board, root="", inline=inline)


def _add(folder: SiteFolder, name: str, text: str) -> str:
    stem, _, suffix = name.rpartition(".")
    path = f"assets/{stem}.{content_name(text.encode())[:10]}.{suffix}"
    folder.write(path, text)
    return path


def _lazy_scripts(board: Board, logs: Collection[str]) -> Iterator[tuple[str, str]]:
    """Data that a page loads only when asked for it, by the key that it asks with."""
    for number, script in enumerate(payload.detail_scripts(board, logs)):
        yield f"detail-{number}", script
    yield "environments", payload.environments_script(board)
    yield "clues", optional("the list of known errors", lambda: payload.clues_script(board)) or ""


def _documents(board: Board, links: object) -> Iterator[tuple[str, str]]:
    def page(template: str, root: str, **values: object) -> str:
        return pages.fill(template, board=board, root=root, links=links, inline=None, **values)

    yield "data.json", datafile.data_json(board)
    yield "data.schema.json", datafile.schema_json()
    yield "feed.xml", feed_xml(board)
    for view in board.cases.values():
        yield f"badges/{view.slug}.svg", badge_svg(view)
        yield f"cases/{view.slug}.html", page("case.html", "../", view=view)
    for place in board.environments:
        yield f"environments/{place.id}.html", page("environment.html", "../", place=place)
    yield "environments.html", page("environments.html", "")
    yield "index.html", page("index.html", "")
