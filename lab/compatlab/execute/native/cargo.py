"""Builds a cargo project's tests in a cell, and runs each in a process of its own."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from compatlab.config import native
from compatlab.errors import LabError
from compatlab.execute.native.shell import BUILD_JOBS, Finished, Shell
from compatlab.execute.suite import Patience
from compatlab.model.availability import BuildFailed
from compatlab.model.outcome import Outcome
from compatlab.model.tests import Ended
from compatlab.toolchains.language import text_of
from compatlab.toolchains.rust.cargo import refuse_broken_setup
from compatlab.toolchains.rust.project import parse
from compatlab.toolchains.rust.suite import RESOLVED

# A target folder that came with the project would look newer than its sources.
_SET_UP = f'rm -rf target/debug target/release && cp -R "${RESOLVED}/." . && pwd -P'
_RECORD = r"""
setting=CARGO_TARGET_$(rustc -vV | sed -n 's/^host: //p' | tr a-z.- A-Z__)_RUNNER
mkdir .compatlab-bin
printf '#!/bin/sh\nunset %s\nexport -p > "$1.env"\n' "$setting" > .compatlab-bin/compatlab-record
chmod +x .compatlab-bin/compatlab-record
exec env PATH="$PWD/.compatlab-bin:$PATH" "$setting=compatlab-record" cargo test -q --tests "$@"
"""
"""Has cargo start each executable through a runner that only writes down its variables."""
_START = ("sh", "-c", '. "$0.env" && cd "$CARGO_MANIFEST_DIR" && exec "$0" "$@"')
_LISTED = re.compile(r"(?m)^(.+): (?:test|benchmark|bench)$")
_RESULT = re.compile(r"(?m)^test result: (?:ok|FAILED)\. (\d+) passed; (\d+) failed; (\d+) ignored")
_OF_THE_HARNESS = re.compile(
    r"(?m)^(?:running 1 test|test result: .*|(?:test .+ \.\.\. )?(?:FAILED)?)$\n"
    r"|^failures:(\n    \S+)?\n|^test \S+ (?:- should panic )?\.\.\. "
)
_DOCTEST = re.compile(r"(.+?) - (.*?) ?\(line (\d+)\)")
_DOCTEST_ENDED = re.compile(r"(?m)^test (.+? \(line \d+\))(?: - [a-z ]+)? \.\.\. (\w*)")
_DOCTEST_REPORT = re.compile(
    r"(?ms)^---- (.+? \(line \d+\)) stdout ----\n(.*?)(?=^---- |^failures:$)"
)


class _Test(NamedTuple):
    executable: str | None
    """None for a doctest."""
    name: str | None
    """None for a target without a harness, whose whole program is one test."""


class CargoTest:
    def __init__(self, shell: Shell) -> None:
        self._shell, self._options = shell, native.cargo_options(shell.subject, shell.variables)
        self._top = self._step(["sh", "-c", _SET_UP]).removesuffix("\n")
        self._tests: dict[str, _Test] = {}
        built = self._build()
        self._step(["sh", "-c", _RECORD, "sh", *self._options])
        for artifact in sorted(built, key=lambda each: each["target"]["src_path"]):
            if artifact["executable"] and artifact["profile"]["test"]:
                self._add_tests_of(artifact)
        only = shell.subject.suite.only if shell.subject.suite else ()
        own = [each for each in built if each["target"]["src_path"].startswith(self._top)]
        if any(each["target"].get("doctest") for each in own) and not (
            only and self._tests.keys() >= {*only}
        ):
            self._add_doctests()
        words = native.split_arguments("cargo", shell.subject.args).tests
        self.tests = [it for it in self._tests if not words or any(word in it for word in words)]
        self.notes: list[str] = []
        if not self.tests:
            advice = "none fits the arguments" if self._tests else "cargo found none"
            raise LabError(f"no test ran: {advice}")

    def run(self, tests: list[str]) -> Iterator[Finished]:
        hangs = 0
        for test in tests:
            if self._tests[test].executable and hangs < Patience().hangs:
                yield (finished := self._run_one(test))
                hangs += finished.ended is Ended.TIMED_OUT
        yield from self._run_doctests([it for it in tests if not self._tests[it].executable])

    def _step(self, argv: list[str]) -> str:
        done, printed = self._shell.build(argv)
        if done.exit_code:
            said = re.search(r"(?m)^error.*", done.output)
            raise LabError(f"cargo cannot run the tests: {said[0] if said else done.output[-200:]}")
        return printed

    def _build(self) -> list[dict[str, Any]]:
        """Return cargo's message about each target that it compiled."""
        build = ["cargo", "test", "-q", "--no-run", "--message-format=json-render-diagnostics"]
        done, printed = self._shell.build([*build, *self._options, "--jobs", BUILD_JOBS])
        if done.exit_code:  # again in order, or chance would decide which of two errors is seen
            done, printed = self._shell.build([*build, *self._options, "--jobs", "1"])
        if done.exit_code:
            refuse_broken_setup(done.output, self._shell.measured["rust"])
            if not re.search("could not compile|custom build command", done.output):
                raise LabError(f"cargo refused to build: {done.output.strip().splitlines()[0]}")
            raise BuildFailed(done.output)
        lines = (line for line in printed.split("\n") if line.startswith('{"reason":"compiler-art'))
        return list(map(msgspec.json.decode, lines))

    def _add_tests_of(self, artifact: dict[str, Any]) -> None:
        executable, target = artifact["executable"], artifact["target"]
        file = posixpath.relpath(target["src_path"], self._top)
        names: list[str | None] = [None]
        if self._has_harness(file, target):
            done, printed = self._shell.read([*_START, executable, "--list"])
            names = _LISTED.findall(printed) if done.exit_code == 0 else names
        for name in names:
            test = f"{file}::{name or 'main'}"
            unique = f"{test}[{target['name']}]" if test in self._tests else test
            self._tests[unique] = _Test(executable, name)

    def _has_harness(self, file: str, target: dict[str, Any]) -> bool:
        folder, files = file, self._shell.files
        while folder and posixpath.join(folder, "Cargo.toml") not in files:
            folder = posixpath.dirname(folder)
        manifest = parse(text_of(files[posixpath.join(folder, "Cargo.toml")]))
        kind = target["kind"][0]
        tables = [manifest.get("lib", {})]
        if kind in ("bin", "test", "example", "bench"):
            tables = [each for each in manifest.get(kind, []) if each.get("name") == target["name"]]
        return all(each.get("harness", True) for each in tables)

    def _add_doctests(self) -> None:
        """A doctest goes by its item and its place there, since its line moves with each edit."""
        done, printed = self._shell.build(
            ["cargo", "test", "-q", "--doc", *self._options, "--", "--list"]
        )
        if done.exit_code and "no library targets found" not in done.output:
            raise BuildFailed(done.output)
        listed = filter(None, map(_DOCTEST.fullmatch, _LISTED.findall(printed)))
        seen = Counter[str]()
        for found in sorted(listed, key=lambda each: (each[1], int(each[3]))):
            test = f"{posixpath.normpath(found[1])}::doc::{found[2] or 'crate'}"
            seen[test] += 1
            self._tests[f"{test}[{seen[test]}]" if seen[test] > 1 else test] = _Test(None, found[0])

    def _run_one(self, test: str) -> Finished:
        executable, name = self._tests[test]
        assert executable
        options = ["--exact", name, "--nocapture", "--test-threads=1"] if name else []
        done = self._shell.run([*_START, executable, *options])
        *_, result = [None, *_RESULT.finditer(done.output)]
        if done.exit_code == 0 and (not name or (result and result[1] == "1")):
            return Finished(test, Ended.PASSED)
        if done.exit_code == 0 and result and result[3] == "1":
            reason = re.search(r" \.\.\. (ignored.*)", done.output)
            return Finished(test, Ended.SKIPPED, Outcome(output=reason[1] if reason else "ignored"))
        output = _OF_THE_HARNESS.sub("", done.output).strip("\n")
        output = re.sub(r"(thread '.*?') \(\d+\)", r"\1", output)
        failure = replace(done, output=output, seconds=0.0)
        if done.stopped or done.signal:
            return Finished(
                test, Ended.TIMED_OUT if done.stopped == "time" else Ended.CRASHED, failure
            )
        if name and not result:
            output += f"\nFAILED: it ended its process, with the status {done.exit_code}"
            return Finished(test, Ended.CRASHED, replace(failure, exit_code=1, output=output))
        return Finished(
            test, Ended.FAILED, replace(failure, exit_code=1 if name else done.exit_code)
        )

    def _run_doctests(self, tests: list[str]) -> Iterator[Finished]:
        """rustdoc splits a filter at its spaces, so others may run too. They do not count."""
        left, shell = {self._tests[test].name or "": test for test in tests}, self._shell
        while left:
            filters = {
                max(it.rpartition(" (")[0].rpartition(" - ")[2].split(), key=len) for it in left
            }
            command = ["cargo", "test", "--doc", "--no-fail-fast", *self._options, "--"]
            done, printed = shell.read(
                ["sh", "-c", 'exec "$@" 2>&1', "sh", *command, "--test-threads=1", *sorted(filters)]
            )
            shell.show(printed)
            reports, before = dict(_DOCTEST_REPORT.findall(printed)), len(left)
            for name, word in _DOCTEST_ENDED.findall(printed):
                if name in left and (
                    finished := self._doctest(left[name], word, reports.get(name), done)
                ):
                    yield finished
                    del left[name]
            if len(left) == before:
                return

    def _doctest(self, test: str, word: str, report: str | None, done: Outcome) -> Finished | None:
        """Return None for one that has to run again, since rustdoc ended before its report."""
        if word == "ok":
            return Finished(test, Ended.PASSED)
        if word == "ignored":
            return Finished(test, Ended.SKIPPED, Outcome(output=word))
        if word == "FAILED" and (report or not done.stopped):
            output = re.sub(r"(thread '.*?') \(\d+\)", r"\1", self._shell.clean(report or ""))
            return Finished(test, Ended.FAILED, Outcome(exit_code=1, output=output))
        if word or not done.stopped:
            return None
        ended = Ended.TIMED_OUT if done.stopped == "time" else Ended.CRASHED
        return Finished(test, ended, Outcome(stopped=done.stopped))
