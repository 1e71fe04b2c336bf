"""`compatlab diagnose`."""

import codecs
import json
import sys
import textwrap
from pathlib import Path

import click

from compatlab.cli import options

_LONGEST = 16 << 20


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@options.lab
@options.store
@options.as_json
def diagnose(
    file: Path | None, lab_folder: Path | None, store_folder: Path | None, as_json: bool
) -> int:
    """Name the known case behind an error, from FILE or standard input.

    It shows which words matched, and calls a match weak where they could have another cause.
    Exits 1 if no case of this lab, of the bundled one or of the store fits.
    """
    from compatlab.analyse.diagnose import diagnose as match
    from compatlab.config.lab import Lab
    from compatlab.model.result import Result
    from compatlab.model.status import FAILING
    from compatlab.report.text import printable

    text = _read(file)
    lab, bundled = Lab.find(lab_folder), Lab.of_package()
    own = lab.cases()
    others = {} if lab.root == bundled.root else bundled.cases()
    store = options.open_store(store_folder, lab_folder)
    snapshots: dict[str, str] = {}
    failures: dict[object, Result] = {}  # one result stands for all that are like it
    for run in store.runs():
        snapshots |= {name: key for plan in run.plans for name, key in plan.cases.items()}
        failures |= {
            (r.case, r.signature, r.verdict): r for r in run.results if r.status in FAILING
        }
    cases = own | {name: case for name, case in others.items() if name not in own}
    cases |= {
        n: case for n, key in snapshots.items() if n not in cases and (case := store.case(key))
    }
    matches = match(text, cases.values(), failures.values())

    if as_json:
        click.echo(json.dumps({"matches": [each._asdict() for each in matches]}, indent=2))
    elif not matches:
        click.echo(f"No match among {len(cases)} known cases.")
    for each in () if as_json else matches:
        click.secho(printable(f"{each.case}: {each.title}"), bold=True)
        parts = {
            "Weak match": each.doubt,
            "Matched": ", ".join(f'"{words}"' for words in each.matched),
            "Possible cause" if each.doubt else "Cause": each.cause,
            "Workaround": each.workaround,
            "Report": each.source,
        }
        for heading, said in parts.items():
            if said:
                wrapped = textwrap.wrap(f"{heading}: {said}", 96, break_on_hyphens=False)
                click.echo(printable("  " + "\n    ".join(wrapped)))
    return 0 if matches else 1


def _read(file: Path | None) -> str:
    from compatlab.errors import BadInput

    try:
        if file is None or str(file) == "-":
            if sys.stdin.isatty():
                click.echo("Paste the error, then press Ctrl-D.", err=True)
            content = sys.stdin.buffer.read(_LONGEST + 1)
        else:
            with file.open("rb") as opened:
                content = opened.read(_LONGEST + 1)
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}") from None
    if len(content) > _LONGEST:
        raise BadInput(f"{file or 'the input'}: larger than the limit of {_LONGEST >> 20} MiB")
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if wide else "utf-8-sig", errors="replace")
