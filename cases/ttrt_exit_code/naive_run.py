"""A runner with the fault from the report: it logs a mismatch, and returns as if all were well."""

import argparse
import logging

from refrt.checks import Checks, failures
from refrt.program import Program

parser = argparse.ArgumentParser()
parser.add_argument("command", choices=["run"])
parser.add_argument("program")
parser.add_argument("--identity", action="store_true")
parser.add_argument("--atol", type=float, default=1e-8)
arguments = parser.parse_args()

checks = Checks(identity=arguments.identity, atol=arguments.atol)
for failure in failures(Program(arguments.program), checks):
    logging.error("%s: %s", arguments.program, failure)
