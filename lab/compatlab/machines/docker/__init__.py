"""A container with no network and no privileges. Each worker starts one for each image."""

import re
from functools import partial

import msgspec

from compatlab.agent.scratch import FOLDERS
from compatlab.agent_client import AgentLost, Channel, ProcessChannel, agent_command
from compatlab.errors import LabError
from compatlab.machines import AgentOf
from compatlab.machines.docker import agent_python, engine, volume
from compatlab.machines.remote import UNFIT_PYTHON, Site, Survey, prepare_on
from compatlab.model.availability import Finding, Unavailable
from compatlab.model.outcome import Environment, Needs
from compatlab.model.status import Evidence, Reason
from compatlab.packages import resolve
from compatlab.packages.context import Context

_PYTHON = re.compile(r"/(python|pypy)[^/]*$")
_NO_PYTHON = re.compile(
    rf"(?i:executable file .*not found|exec.*(no such file|denied))|{UNFIT_PYTHON}"
)
"""As runc and crun word it, behind Docker or Podman."""
_NOT_THE_IMAGES = {*FOLDERS, "PATH", "VIRTUAL_ENV", "PYTHONPATH", "PYTHONOPTIMIZE"}
"""The last two would put the image's packages before the cell's, and make every `assert` pass."""


def prepare(context: Context, needs: Needs, agent_of: AgentOf) -> Environment:
    name = needs.platform
    if resolve.builds_from_source(Needs(requires=needs.requires)):
        summary = "a requirement's source build would run outside the container; give it a wheel"
        raise Unavailable(Reason.NO_WHEEL, summary)
    image = context.once(("image", name), lambda: engine.image(context, name.partition(":")[2]))
    own = context.once(("reach", name), lambda: _own_python(context, name, image, agent_of))
    machine = own or _machine(context, name, image, agent_python.python_for(context, image))

    def look() -> Survey:
        return msgspec.convert(agent_of(machine).call("machine_info", "survey", bool(own)), Survey)

    survey = context.once(("survey", machine), look)
    # Without a `python3` there may still be a `python3.12`.
    if needs.python and not any(map(_PYTHON.search, survey.programs)):
        summary = f"{name} has no Python that a user other than root can start"
        raise Unavailable(Reason.NO_TOOL, summary)

    variables = {key: text for key, text in image.variables.items() if key not in _NOT_THE_IMAGES}
    if needs.packages or needs.requires:  # they are read-only, and slow to compile for each cell
        variables["PYTHONPYCACHEPREFIX"] = f"{engine.SCRATCH}/bytecode"
    site = Site(
        name,
        machine,
        survey,
        variables,
        partial(volume.deliver, context, image.id),
        Evidence.EMULATED if image.emulated else Evidence.CONTAINER,
        {"image": image.digest},
    )
    return prepare_on(context, site, needs, agent_of)


def connect(context: Context, machine: str) -> Channel:
    """The image goes by its id, since its tag may move during the run."""
    _, image_id, user, memory, *python = machine.split(" ")
    command = [*python[:-1], *agent_command(python[-1])]
    request = {"image": image_id, "user": user, "memory": int(memory), "command": command}
    return ProcessChannel(engine.command_for({"op": "attach", **request}))


def findings(context: Context) -> list[Finding]:
    try:
        found = engine.engine(context)
    except Unavailable as failure:
        mend = "install and start Docker, or set DOCKER_HOST"
        return [Finding("docker:IMAGE", "absent", failure.summary, mend)]
    return [Finding("docker:IMAGE", "present", f"Docker {found.version} on {found.arch}")]


def _machine(context: Context, name: str, image: engine.Image, python: list[str]) -> str:
    # The supervisor holds each cell to its own limit. This one is the kernel's, behind it.
    memory = engine.engine(context).memory * 3 // 4
    return " ".join([name, image.id, image.user, str(memory), *python])


def _own_python(context: Context, name: str, image: engine.Image, agent_of: AgentOf) -> str | None:
    """The machine whose supervisor runs under the image's own Python, if it has one."""
    for python in ("python3", "python"):
        machine = _machine(context, name, image, [python])
        try:
            agent_of(machine)
        except AgentLost as error:
            if "exec format error" in error.cause.lower():
                summary = f"{name} is for {image.arch}, which this engine cannot run"
                raise Unavailable(Reason.NO_HARDWARE, summary) from None
            if not _NO_PYTHON.search(error.cause):
                raise LabError(f"cannot start {name}: {error.cause}") from None
        else:
            return machine
    return None
