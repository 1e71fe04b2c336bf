"""The dashboard, as a folder of static files or as one file."""

from collections.abc import Collection, Iterator
from pathlib import Path

from markupsafe import Markup

from compatlab.model.result import content_name
from compatlab.report import datafile, pages, payload
from compatlab.report.badge import badge_svg
from compatlab.report.board import Board
from compatlab.report.feed import feed_xml
from compatlab.report.folder import SiteFolder, site_folder
from compatlab.report.text import script_call
from compatlab.store import Store

__all__ = ["render", "single_file"]


def render(store: Store, out: Path) -> Path:
    """Writes the site, and returns the path of its front page.

    Files that pages load are named after their content and written first. So at every moment,
    and after a kill, each page in the folder is whole and has all that it needs.
    """
    with site_folder(out) as folder:
        board = Board(store)
        for name, script in payload.log_scripts(board):
            folder.write(f"logs/{name}.js", script)
        lazy = {key: _add(folder, f"{key}.js", script) for key, script in _lazy_scripts(board)}
        matrix = payload.matrix_script(board) + script_call("paths", lazy)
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
    scripts = [
        pages.script(),
        payload.matrix_script(board),
        *(script for _, script in _lazy_scripts(board)),
        *(script for _, script in payload.log_scripts(board)),
    ]
    inline = {"style": Markup(pages.stylesheet()), "scripts": Markup("".join(scripts))}
    return pages.fill("single.html", board=board, root="", inline=inline)


def _add(folder: SiteFolder, name: str, text: str) -> str:
    stem, _, suffix = name.rpartition(".")
    path = f"assets/{stem}.{content_name(text.encode())[:10]}.{suffix}"
    folder.write(path, text)
    return path


def _lazy_scripts(board: Board) -> Iterator[tuple[str, str]]:
    """Data that a page loads only when asked for it, by the key that it asks with."""
    for number, script in enumerate(payload.detail_scripts(board)):
        yield f"detail-{number}", script
    yield "environments", payload.environments_script(board)
    yield "clues", payload.clues_script(board)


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
