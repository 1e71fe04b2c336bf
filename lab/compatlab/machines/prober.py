"""Measures an interpreter or a compiler that only an agent can start."""

import inspect
from collections.abc import Sequence

import msgspec

from compatlab.agent import machine_info
from compatlab.agent_client import Agent, Unstartable
from compatlab.model.case import File
from compatlab.model.outcome import Environment
from compatlab.toolchains import cc, python
from compatlab.toolchains.cc import Compiler
from compatlab.toolchains.python import Interpreter

_PATIENCE = 120
_FACTS = f"{inspect.getsource(machine_info)}\nimport json\nprint(json.dumps(facts()))\n"
_PROGRAM = {"probe.c": File(b'#include <stdio.h>\nint main(void) { return puts("") < 0; }\n')}


class Prober:
    def __init__(self, agent: Agent, path: Sequence[str], variables: dict[str, str]) -> None:
        self._agent = agent
        self._place = Environment(path=tuple(path), variables=variables, measured={}, identity="")
        self._output = ""
        self.last_words = ""
        """The end of what the latest command printed, to say why it failed."""

    def output_of(self, argv: Sequence[str]) -> str | None:
        """What a command prints, or None if it fails. A lost agent is no such failure."""
        self._output = ""
        attempt = self._agent.begin("probe", _PROGRAM)
        try:
            environ = attempt.environ(self._place, {"PATH": ":".join(self._place.path)})
            outcome = self._agent.run(attempt, argv, environ, timeout=_PATIENCE)
        except Unstartable as error:
            self.last_words = str(error)
            return None
        finally:
            if not self._agent.closed:
                self._agent.end()
        self._output = outcome.output
        self.last_words = outcome.signal or outcome.output.strip().rpartition("\n")[2]
        return outcome.output if outcome.succeeded() else None

    def interpreter(self, *command: str) -> tuple[Interpreter, dict[str, str]] | None:
        """With the machine's facts as it finds them: under Rosetta or qemu they are its own."""
        printed = self.output_of([*command, "-I", "-c", _FACTS + python.PROBE]) or ""
        lines = [line for line in printed.splitlines() if line.startswith('{"')]
        if len(lines) != 2:
            return None
        facts = msgspec.json.decode(lines[0], type=dict[str, str])
        return msgspec.json.decode(lines[1], type=Interpreter), facts

    def compiler(self, program: str) -> Compiler | None:
        identified = cc.identify(self.output_of([program, *cc.MACROS]) or "")
        if identified is None:
            return None
        target = self.output_of([program, "-dumpmachine"]) or ""
        return Compiler((program,), *identified, target.strip())

    def links(self, compiler: Compiler) -> bool:
        works = self.output_of([*compiler.command, "probe.c", "-o", "probe"]) is not None
        self.last_words = cc.first_error(self._output) or self.last_words
        return works
