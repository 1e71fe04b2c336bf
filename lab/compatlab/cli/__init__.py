"""The command line. A command parses its flags, calls `compatlab.api`, and prints.

Each returns its exit code, and imports what it needs only when it runs, so that `--help` is quick.
"""

import click

from compatlab import __version__
from compatlab.cli import (
    bundle,
    cache,
    check,
    completion,
    doctor,
    investigate,
    matrix,
    nightly,
    ops,
    shrink,
    stores,
    why,
)

SECTIONS: dict[str, list[click.Command]] = {
    "Test a project": [*check.COMMANDS, ops.ops],
    "Investigate a bug": [why.why, shrink.shrink, *investigate.COMMANDS, bundle.bundle],
    "Run a lab of cases": matrix.COMMANDS,
    "Read stored results": stores.COMMANDS,
    "Run every night": nightly.COMMANDS,
    "Look after this machine": [doctor.doctor, cache.cache, completion.completion],
}
completion.add_completers(command for commands in SECTIONS.values() for command in commands)


class _SectionedGroup(click.Group):
    """Lists the commands by job, each with its whole first sentence and its example."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                for command in commands:
                    summary = command.get_short_help_str(limit=200)
                    formatter.write_dl([(f"{command.name:<{width}}", summary)])
                    example = (command.epilog or "").splitlines()[-1].strip()
                    formatter.write(f"{'':<{width + 6}}{example}\n")


@click.group(
    cls=_SectionedGroup,
    commands=[command for commands in SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="`compatlab COMMAND --help` lists a command's flags.",
)
@click.version_option(__version__, "--version", message="compatlab %(version)s")
def cli() -> None:
    """Find where a script fails, why there, and since when.

    A cell is one script in one environment, such as Python 3.12 with numpy 2.0. An axis is
    something that varies between cells, such as python or pkg.numpy.
    """
