"""A case and a profile, as the lab holds them once their files are read."""

import hashlib
from typing import Literal

import msgspec
from msgspec import Struct

from compatlab.model.status import Reason, Status

DEFAULT_TIMEOUT = 120.0
DEFAULT_MEMORY = 4 << 30
DTYPES = ("f64", "f32", "f16", "bf16")
PROJECT_FOLDER = "<project>"
"""In a suite's variables, stands for the cell's copy of the project."""

AxisValues = dict[str, tuple[str, ...]]
Selector = dict[str, tuple[str, ...]]
"""For each axis or measured fact, patterns of which any may fit; see `axes.selector`."""
Tool = Literal["cargo", "cmake"]
"""What builds a project that is not Python's, and runs its tests."""


class File(Struct, frozen=True, omit_defaults=True):
    content: bytes
    executable: bool = False
    is_lock: bool = False
    """Set on a lock file whose URLs hold credentials, which are left out when it is stored."""


class Invocation(Struct, frozen=True, kw_only=True):
    """How a project starts pytest on one interpreter. The fields are those of a `Suite`."""

    python: str
    """A series, such as `3.12`, `3.14t` or `pypy3.11`, or `pypy3` for any PyPy."""
    variables: tuple[tuple[str, str], ...] = ()
    python_flags: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()


class Suite(Struct, frozen=True, kw_only=True):
    """A project's own tests. Their files are read from the project, and are no part of the case."""

    project: str = ""
    """The project's folder: an absolute path, or one that begins with `~/`. Empty for operators."""
    library: str | None = None
    """With it, the tests are the operator checks of this library, module or adapter's file."""
    tool: Tool | None = None
    """None for pytest and for operators."""
    package: str | None = None
    """The name of the distribution that it builds. None for a folder that holds only tests."""
    dependencies: tuple[str, ...] = ()
    """What the project declares. A cell that these have since excluded leaves the matrix."""
    never_lowered: tuple[str, ...] = ()
    """What the tests need and has no lower bound. `resolution=lowest` leaves these alone."""
    contained: bool = False
    """Whether it is a stranger's, which may run only in a container, from a released wheel."""
    locked: tuple[str, ...] = ()
    """The versions in the project's lock file, as constraints for `resolution=locked`."""
    variables: tuple[tuple[str, str], ...] = ()
    """Those that the project's own runs of its tests set. An `env` axis overrides one."""
    options: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    """With `options`, the project's own arguments for pytest. The subject's follow them."""
    python_flags: tuple[str, ...] = ()
    """The project's own options for the interpreter, such as `-W error`."""
    by_python: tuple[Invocation, ...] = ()
    """Replaces `variables` and those three, on each interpreter for which the project differs."""
    not_followed: tuple[str, ...] = ()
    """What the project's own runs do and the lab does not, in words."""
    only: tuple[str, ...] = ()
    """The ids of the tests to run. Empty for all."""
    partial: bool = False
    """Whether this run's arguments may have left some of its tests out."""


class Subject(Struct, frozen=True, kw_only=True):
    name: str
    description: str = ""
    script: str | None = None
    """A file of the case. With no `command`, Python runs it."""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    axes: tuple[str, ...] = ()
    values: AxisValues = {}
    """Values for the axes that the profile leaves open."""
    requires: tuple[str, ...] = ()
    requires_python: str | None = None
    build: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    """The names of the caller's variables that the script gets. Their values are never stored."""
    as_of: str | None = None
    """A date, or `release`: dependencies are resolved as the index stood then."""
    compile_only: bool = False
    steps: tuple[dict[str, str], ...] = ({},)
    """One entry for each run, with the axes that it sets for itself."""
    timeout: float = DEFAULT_TIMEOUT
    memory: int = DEFAULT_MEMORY
    fail_on: str | None = None
    only: Selector = {}
    suite: Suite | None = None
    """With it, `args` are the test runner's, and `timeout` is the limit for each test."""
    expect: str | None = None
    """What its last run must print; see `judge.output.check_expected`."""
    rtol: float | None = None
    atol: float | None = None
    """With `rtol`, how far printed numbers may differ. None leaves it to the lab's own rules."""


class Known(Struct, frozen=True, kw_only=True):
    """A failure that the case expects."""

    subject: str | None = None
    when: Selector = {}
    status: Status | None = None
    """None stands for fail, crash and timeout alike."""
    matches: str | None = None
    reason: str = ""
    reported: bool = False
    """Taken from a report, and never measured by the lab."""
    advisory: bool = False
    """Unconfirmed: a cell that contradicts it is shown as a surprise, but fails no run."""
    tests: tuple[str, ...] = ()
    """The ids of a suite's tests that fail so. With none, it speaks of the whole cell."""


class Reference(Struct, frozen=True, kw_only=True):
    """The subject whose printed values those of the case's other cells are held against."""

    subject: str
    when: Selector = {}
    """The cells of that subject to prefer."""
    dtype: str = "f64"
    """The format in whose units of the last place an error is counted."""
    lines: str | None = None
    """A regular expression for the lines that hold the values. None takes all."""


class CopiedFrom(Struct, frozen=True):
    """Where a tried script lies. Its case has only some of the files there."""

    folder: str
    cwd: str
    working_copies: tuple[str, ...] = ()
    """Paths that are left on purpose, since cells import the installed package."""


class Case(Struct, frozen=True, kw_only=True):
    name: str
    title: str
    source: str | None = None
    cause: str | None = None
    workaround: str | None = None
    symptoms: tuple[str, ...] = ()
    subjects: dict[str, Subject]
    known: tuple[Known, ...] = ()
    files: dict[str, File] = {}
    reference: Reference | None = None
    copied_from: CopiedFrom | msgspec.UnsetType = msgspec.UNSET
    """Never stored, since it names folders of the user's."""


class NightlyJob(Struct, frozen=True, kw_only=True):
    """One kind of machine in the nightly workflow."""

    host: str
    runner: tuple[str, ...]
    shards: int = 1
    profile: str | None = None
    axes: AxisValues = {}
    exclude: tuple[Selector, ...] = ()
    setup: str = ""
    opt_in: bool = False
    advisory: bool = False


class Profile(Struct, frozen=True, kw_only=True):
    name: str
    description: str = ""
    cases: tuple[str, ...] = ("*",)
    allow_unavailable: tuple[Reason, ...] = ()
    axes: AxisValues = {}
    include: tuple[Selector, ...] = ()
    exclude: tuple[Selector, ...] = ()
    as_of: str | None = None
    jobs: tuple[NightlyJob, ...] = ()
    dependents: tuple[str, ...] = ()


def digest(*values: object) -> str:
    """Return a short stable hash of anything that JSON can hold."""
    return hashlib.sha256(msgspec.json.encode(values, order="deterministic")).hexdigest()[:24]
