"""What provisioning and execution hand on, before anything is judged."""

from msgspec import Struct
from msgspec.structs import replace

from compatlab.model.status import Evidence, Reason, Status


class Needs(Struct, frozen=True, kw_only=True, cache_hash=True):
    """What one step of a cell asks for. Steps with equal needs share an environment.

    Each axis writes its value into one field. A new kind of axis adds a field with a default.
    """

    platform: str = "host"
    toolchains: tuple[tuple[str, str], ...] = ()
    """Each toolchain's axis and value, sorted: `(("cc", "gcc-13"), ("python", "3.12"))`."""
    device: str = "cpu"
    device_named: bool = False
    """Whether the cell has a `device` axis. Without one, a script may use any device it finds."""
    options: tuple[tuple[str, str], ...] = ()
    """The `opt` axes by their short names, where the device is a GPU."""
    packages: tuple[tuple[str, str], ...] = ()
    """The `pkg` axes by their short names, with pinned values."""
    other_packages: tuple[tuple[str, str, str], ...] = ()
    """The prefix, name and pinned value of each axis of another package source."""
    requires: tuple[str, ...] = ()
    build: tuple[str, ...] = ()
    build_pins: tuple[tuple[str, str], ...] = ()
    """The `build.NAME` axes: versions of build dependencies, not installed in the cell."""
    locked: tuple[str, ...] = ()
    """Requirement lines of the `lock` axis. A `pkg` axis overrides its package's line."""
    resolution: str = "latest"
    """`latest`, `lowest` or `pre`."""
    as_of: str | None = None
    compile_only: bool = False
    private: str | None = None
    """Set to get an environment that no other cell uses."""

    def toolchain(self, axis: str) -> str | None:
        """Return the value of a toolchain's axis, or None if the step does not use it."""
        return dict(self.toolchains).get(axis)

    def with_toolchain(self, axis: str, value: str) -> "Needs":
        """Return these needs with a toolchain added or replaced."""
        chosen = dict(self.toolchains) | {axis: value}
        return replace(self, toolchains=tuple(sorted(chosen.items())))

    @property
    def python(self) -> str | None:
        return self.toolchain("python")

    @property
    def cc(self) -> str | None:
        return self.toolchain("cc")


class Conditions(Struct, frozen=True, kw_only=True):
    """What every process on a machine runs under, and the agent cannot change."""

    limits: dict[str, tuple[int, int]]
    """The soft and hard value of each resource limit."""
    low_limits: tuple[str, ...]
    """In words, those limits that an ordinary script may reach."""
    processors: int
    has_gpu: bool


class Environment(Struct, frozen=True, kw_only=True):
    """A place where a run can start. Its paths are those of the machine that runs it."""

    machine: str = "host"
    """The platform whose agent starts the process. After a space, what it needs to get there."""
    python: str | None = None
    through: tuple[str, ...] = ()
    """Stands before a command that is no Python script, to have it emulated."""
    path: tuple[str, ...]
    variables: dict[str, str] = {}
    measured: dict[str, str]
    evidence: Evidence = Evidence.NATIVE
    identity: str
    """A hash of the interpreter, compiler, packages, driver and CPU, finer than their versions."""
    seals: dict[str, str] = {}
    """Shared folders that a script must leave as they are, each with its fingerprint."""
    folders: dict[str, str] = {}
    """Folders of another machine, innermost first, and their placeholders in stored output."""
    gpu: str | None = None
    """Names a GPU that only a few cells may use at a time."""
    notes: tuple[str, ...] = ()


class Blocked(Struct, frozen=True, kw_only=True):
    """Why a run cannot start: `unavailable`, `unsupported`, `error`, or `fail` for a build."""

    status: Status
    summary: str
    reason: Reason | None = None
    output: str = ""
    measured: dict[str, str] = {}
    evidence: Evidence | None = None


class Outcome(Struct, frozen=True, kw_only=True):
    """How one process ended."""

    exit_code: int | None = None
    signal: str | None = None
    stopped: str | None = None
    """The limit at which the lab stopped it: `time` or `memory`."""
    left_early: bool = False
    """A Python script that never came to its end."""
    stray_import: tuple[str, str] | None = None
    """A module of a package under test that came from outside the environment, and its file."""
    output: str = ""
    hits: dict[str, str] = {}
    """Each watched pattern that occurred anywhere in the output, with its first line."""
    seconds: float = 0.0

    def succeeded(self, fail_on: str | None = None) -> bool:
        clean = self.exit_code == 0 and not self.stopped and not self.left_early
        return clean and fail_on not in self.hits


class Trial(Struct, frozen=True, kw_only=True):
    """Everything that was tried for one cell."""

    environments: tuple[Environment, ...] = ()
    """One for each step."""
    attempts: tuple[tuple[Outcome, ...], ...] = ()
    """Each attempt's runs, up to the first that did not succeed."""
    blocked: Blocked | None = None
    notes: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()
    """Notes that help only when the outcome is new or unexpected."""
