"""The command line: `refrt build`, `refrt run` and `refrt probe`."""

from __future__ import annotations

import argparse
import json
import math
import os
import runpy
import sys
from collections.abc import Sequence
from typing import Any

from refrt import probes
from refrt.backends import BACKENDS, get_device
from refrt.checks import Checks, failures
from refrt.dtypes import DTYPES
from refrt.errors import FileError, RefrtError, UsageError
from refrt.program import Program, Spec, build

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        code: int = arguments.command(arguments)
    except RefrtError as error:
        return _report(error)
    return code


def _report(error: RefrtError) -> int:
    print(f"refrt: error: {error}", file=sys.stderr)
    return error.exit_code


def _build(arguments: argparse.Namespace) -> int:
    device = get_device(arguments.device, portable=True)
    try:
        if os.path.realpath(arguments.output) == os.path.realpath(arguments.source):
            raise UsageError("the output would overwrite it")
        names = runpy.run_path(arguments.source)
        if not callable(names.get("program")) or "INPUTS" not in names:
            raise UsageError("it must define the list INPUTS and the function program")
        build(names["program"], list(map(_spec, names["INPUTS"])), arguments.output, device)
    except (OSError, UsageError) as error:
        raise FileError(arguments.source, error) from None
    except RefrtError:
        raise
    except (Exception, SystemExit) as error:  # the source is the user's code, and may do anything
        raise FileError(arguments.source, f"{type(error).__name__}: {error}") from None
    return 0


def _spec(entry: Any) -> Spec:
    try:
        dtype, shape = entry
        if all(isinstance(size, int) and size >= 0 for size in shape):
            return Spec(DTYPES[str(dtype)], tuple(shape))
    except (KeyError, TypeError, ValueError):
        pass
    raise UsageError(f'INPUTS holds pairs such as ("f32", (2, 3)), not {entry!r}')


def _run(arguments: argparse.Namespace) -> int:
    """Run every program, whatever became of the others. The lowest failing code is the exit."""
    checks = Checks(*(getattr(arguments, field) for field in Checks._fields))
    codes = set()
    for path in arguments.programs:
        try:
            found = list(failures(Program(path), checks))
        except RefrtError as error:
            codes.add(_report(error if isinstance(error, FileError) else _about(path, error)))
            continue
        for failure in found:
            codes.add(_report(RefrtError(f"{path}: {failure}")))
        if not found:
            print(f"{path}: passed")
    return min(codes, default=0)


def _about(path: str, error: RefrtError) -> RefrtError:
    error.args = (f"{path}: {error}",)
    return error


def _probe(arguments: argparse.Namespace) -> int:
    device = get_device(arguments.device, adapter=arguments.adapter)
    report = device.describe()._asdict()
    probed = {"denormals": probes.keeps_denormals(device.run)}
    probed |= {feature: device.supports(feature) for feature in probes.NATIVE}
    print(json.dumps({**report, "probed": probed}))
    return 0


def tolerance(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="refrt", description="compatlab's reference runtime")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("build", help="compile a program ahead of time")
    command.add_argument("source", help="a Python file that defines INPUTS and program")
    command.add_argument("-o", "--output", required=True, help="the program file to write")
    command.add_argument("--device", choices=BACKENDS, help="default: $COMPATLAB_DEVICE, or cpu")
    command.set_defaults(command=_build)

    command = commands.add_parser("run", help="run programs on random inputs, and check them")
    command.add_argument("programs", nargs="+", metavar="PROGRAM")
    command.add_argument("--identity", action="store_true", help="outputs must equal inputs")
    command.add_argument("--non-zero", action="store_true", help="no output may be all zeros")
    command.add_argument("--rtol", type=tolerance, help="relative tolerance (%(default)s)")
    command.add_argument("--atol", type=tolerance, help="absolute tolerance (%(default)s)")
    command.add_argument("--loops", type=count, help="runs of each program (%(default)s)")
    command.add_argument("--seed", type=int, help="seed of the inputs (%(default)s)")
    command.set_defaults(command=_run, **Checks()._asdict())

    command = commands.add_parser("probe", help="describe a device and test what it can do")
    command.add_argument("device", choices=BACKENDS)
    command.add_argument("--adapter", help="a position (0 to 99), or part of a name")
    command.set_defaults(command=_probe)
    return parser


if __name__ == "__main__":
    sys.exit(main())
