"""Builds a CMake project in a cell, and has CTest run and judge its tests."""

import re
from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from compatlab import host
from compatlab.config import native
from compatlab.errors import LabError
from compatlab.execute.native.shell import BUILD_JOBS, Finished, Shell
from compatlab.model.availability import BuildFailed, Lacking, Unsupported
from compatlab.model.outcome import Outcome
from compatlab.model.status import Reason
from compatlab.model.tests import Ended
from compatlab.toolchains.cmake import GENERATOR

_BUILD = native.CMAKE_BUILD
_NATIVELY = (
    "sh",
    "-c",
    'exec env COMPATLAB_NATIVE=1 LD_PRELOAD= env -u COMPATLAB_NATIVE LD_PRELOAD="$LD_PRELOAD" "$@"',
    "sh",
)
"""In an emulated cell, starts a tool natively. What the tool starts is emulated again."""
_GRACE = 10.0
"""Seconds for CTest to stop a test itself, which keeps the test's output."""
_OUTPUT_READ, _OUTPUT_KEPT = 1 << 20, 6000
_LISTED = re.compile(r"(?m)^ +Test +#(\d+): (.*?)(?: \(Disabled\))?$")
_STARTED = re.compile(r"(?m)^ +Start +(\d+): ")
_PASSED = re.compile(r"(?m)^ *\d+/\d+ Test +#(\d+): .* Passed +[\d.]+ sec$")
_SIGNALS = {
    "SEGFAULT": "SIGSEGV",
    "ILLEGAL": "SIGILL",
    "NUMERICAL": "SIGFPE",
    "INTERRUPT": "SIGINT",
    "Bus error": "SIGBUS",
    "Subprocess aborted": "SIGABRT",
    "Child aborted": "SIGABRT",
    "Subprocess killed": "SIGKILL",
    "Subprocess terminated": "SIGTERM",
}
_LACKING = re.compile(
    r"Could NOT find \w+|Could not find a package configuration file provided by \"\S+\""
    r"|[Rr]equired packages? (?:was|were) not found"
    r"|No CMAKE_\w+_COMPILER could be found|unable to find a build program"
    r"|Failed to find nvcc|c\+\+: .* has no C\+\+ driver here"
)
_OFFLINE = re.compile(r"Could(?: not|n't) resolve (?:host|proxy)|Each download failed")
_TOO_OLD = re.compile(r"CMake [\d.]+ or higher is required")
_MACHINE = re.compile(r"No space left on device|Killed signal terminated program")


class CTest:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._natively = _NATIVELY if "emulator" in shell.measured else ()
        self._build()
        self._names = self._listed([])
        """Each test's name, by CTest's number for it. Two tests may have one name."""
        chosen = native.split_arguments("cmake", shell.subject.args).tests
        listed = self._listed(chosen) if chosen else self._names
        self.tests = list(dict.fromkeys(listed.values()))
        if not self.tests:
            advice = "none fits the arguments" if self._names else self._why_no_test()
            raise LabError(f"no test ran: {advice}")
        self.notes = list(self._notes())

    def run(self, tests: list[str]) -> Iterator[Finished]:
        wanted = set(tests)
        left = [number for number, name in self._names.items() if name in wanted]
        limit = self._shell.subject.timeout
        options = ["-T", "Test", "--no-compress-output", "-j", "1", "--timeout", f"{limit:f}"]
        options += ["--test-output-size-failed", str(_OUTPUT_READ)]
        while left:
            chosen = ["-I", ",".join(["0,0,0", *left])] if len(left) < len(self._names) else []
            process, progress = self._ctest([*options, *chosen])
            if not (process.stopped or process.signal):
                yield from (each for each in self._results(process) if each.test in wanted)
                return
            # CTest wrote no report. The tests that had failed run again, for their output.
            passed, last = set(_PASSED.findall(progress)), _STARTED.findall(progress)[-1:]
            if not last or last[0] not in left:  # a fixture, which the others would start again
                return
            yield from (Finished(self._names[n], Ended.PASSED) for n in left if n in passed)
            ended = Ended.TIMED_OUT if process.stopped == "time" else Ended.CRASHED
            outcome = Outcome(stopped=process.stopped, signal=process.signal)
            yield Finished(self._names[last[0]], ended, outcome)
            left = [number for number in left if number not in {*passed, *last}]

    def _build(self) -> None:
        shell = self._shell
        options = native.cmake_options(shell.subject, shell.variables)
        if GENERATOR in shell.measured and "CMAKE_GENERATOR" not in shell.variables:
            options += ["-G", shell.measured[GENERATOR]]
        build = ["cmake", "--build", _BUILD, "--parallel"]
        if self._natively and shell.measured["arch"] == host.arch():
            build = ["env", "COMPATLAB_NATIVE=1", *build]  # with all that it starts
        elif self._natively:
            # Or the project would choose its flags for the host. The cell emulates what it starts.
            system = f"-DCMAKE_SYSTEM_PROCESSOR={shell.measured['arch']}"
            options += ["-DCMAKE_SYSTEM_NAME=Linux", system, "-DCMAKE_CROSSCOMPILING_EMULATOR=env"]
        configure = ["cmake", "-S", ".", "-B", _BUILD, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
        done, printed = shell.build([*self._natively, *configure, *options])
        # A failed build runs again in order, or chance would decide which of two errors is seen.
        if not done.exit_code and shell.build([*build, BUILD_JOBS])[0].exit_code:
            done, printed = shell.build([*build, "1"])
        if done.exit_code:
            raise _failure(shell.clean(printed), done.output)

    def _ctest(self, options: Sequence[str]) -> tuple[Outcome, str]:
        kind = self._shell.variables.get(native.BUILD_TYPE)
        script = f'cd {_BUILD} && rm -f Testing/*/Test.xml && exec "$@" 2>&1'
        return self._shell.read(
            [
                "sh",
                "-c",
                script,
                "sh",
                *self._natively,
                "ctest",
                *(["-C", kind] if kind else []),
                *options,
            ],
            _GRACE,
        )

    def _listed(self, options: Sequence[str]) -> dict[str, str]:
        done, printed = self._ctest(["-N", *options])
        printed = self._shell.clean(printed)
        if done.exit_code != 0:  # such as from a program that is asked for its tests, and crashes
            raise BuildFailed(printed or "ctest -N did not end")
        return dict(_LISTED.findall(printed))

    def _results(self, process: Outcome) -> Iterator[Finished]:
        _, text = self._shell.read(["sh", "-c", f"cat {_BUILD}/Testing/*/Test.xml"])
        try:
            report = ElementTree.fromstring(text)
        except ElementTree.ParseError:
            raise LabError(f"ctest exited with {process.exit_code}, and left no report") from None
        for element in report.iterfind("Testing/Test"):
            yield self._finished(element)

    def _finished(self, element: ElementTree.Element) -> Finished:
        clean = self._shell.clean
        test, status = clean(element.findtext("Name", "")), element.get("Status")
        said = {it.get("name"): it.findtext("Value", "") for it in element.iter("NamedMeasurement")}
        output = element.findtext("Results/Measurement/Value", "").rstrip()
        self._shell.show(
            f"{test}: {status}\n" if status == "passed" else f"{test}: {status}\n{output}\n"
        )
        if status == "passed":
            return Finished(test, Ended.PASSED)
        output, how = clean(output), said.get("Completion Status", "")
        if len(output) > 2 * _OUTPUT_KEPT:
            output = f"{output[:_OUTPUT_KEPT]}\n[...]\n{output[-_OUTPUT_KEPT:]}"
        if status == "notrun" and (how == "Disabled" or how.startswith("SKIP_")):
            reason = "disabled" if how == "Disabled" else "skipped by the test"
            return Finished(test, Ended.SKIPPED, Outcome(output=reason))
        if status == "notrun":
            return Finished(
                test, Ended.ERROR, Outcome(exit_code=1, output=f"{output}\nERROR: {how}")
            )
        kind = said.get("Exit Code", "Failed")
        if kind == "Timeout":
            return Finished(test, Ended.TIMED_OUT, Outcome(stopped="time", output=output))
        if kind not in ("Failed", "Completed"):
            signal = _SIGNALS.get(kind, kind)
            return Finished(test, Ended.CRASHED, Outcome(signal=signal, output=output))
        code = int(said.get("Exit Value") or 1)
        reason = said.get("Fail Reason") or ("" if code else "it exited with 0, despite WILL_FAIL")
        if reason:
            output += f"\nFAILED: {' '.join(clean(reason).split())}"
        return Finished(test, Ended.FAILED, Outcome(exit_code=code or 1, output=output))

    def _why_no_test(self) -> str:
        _, cache = self._shell.read(["cat", f"{_BUILD}/CMakeCache.txt"])
        off = re.findall(r"(?im)^(\w*TEST\w*):BOOL=(?:OFF|FALSE|NO|0)$", cache)
        if off:
            return f"CTest has none, and {off[0]} is off; add `-- -D{off[0]}=ON`"
        return "CTest has none; the project needs enable_testing() and add_test()"

    def _notes(self) -> Iterator[str]:
        """Say where the compiler's commands show that a cell tests less than it seems to."""
        shell = self._shell
        _, commands = shell.read(["sh", "-c", f"cat {_BUILD}/compile_commands.json 2>/dev/null"])
        words = set(re.findall(r'[^\s"]+', commands))
        for name in native.FLAG_VARIABLES if commands else ():
            flags = re.findall(r"(?<!\S)-[\w=+,.-]+(?!\S)", shell.variables.get(name, ""))
            if lost := [flag for flag in flags if flag not in words]:
                yield (
                    f"{' '.join(lost)} of {name} reached no compiler: the project has no source "
                    f"in that language, or sets its own flags"
                )
        tests = (
            file.content
            for name, file in shell.files.items()
            if re.search(r"(?i)test.*\.c(c|pp|xx)?$", name)
        )
        if "-DNDEBUG" in words and any(
            re.search(rb"\bassert *\(", text) and b"NDEBUG" not in text for text in tests
        ):
            yield "this build defines NDEBUG, so the assert() calls in its tests checked nothing"


def _failure(printed: str, errors: str) -> Exception:
    """Return the error for a build that failed, which may be the machine's fault."""
    output = f"{printed}{errors}"
    # A search for an optional package fails in the same words, so only the errors count.
    said = " ".join(errors[max(errors.find("CMake Error"), 0) :].split())
    first = re.split(" CMake (?:Error|Warning)", said)[0] if "CMake Error" in said else ""
    if found := _MACHINE.search(output):
        return LabError(f"the machine ran out of disk or memory in the build: {found[0]}")
    if found := _TOO_OLD.search(said):
        return Unsupported(f"{found[0]}; choose one with -a cmake=VERSION")
    if found := _OFFLINE.search(output):
        return Lacking(Reason.NETWORK, f"the build cannot download: {found[0]}", output)
    if found := _LACKING.search(first):
        summary = f"the build needs more than this machine has: {found[0]}"
        return Lacking(Reason.NO_TOOL, summary, output)
    return BuildFailed(output)
