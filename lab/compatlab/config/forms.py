"""The keys of `case.toml` and of a profile. The published JSON Schemas are made from these."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from compatlab.config import limits


def _about(text: str) -> Meta:
    return Meta(description=text)


AxisTable = dict[str, Any]
Seconds = Annotated[float, Meta(gt=0, le=limits.TIMEOUT_SECONDS)]
Allowance = Annotated[float, Meta(ge=0, le=1e300)]
Runs = Annotated[int, Meta(ge=1, le=limits.RUNS)]


class Form(Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class StepForm(Form, kw_only=True):
    """One run of a sequence."""

    set: Annotated[AxisTable, _about("Axes that hold for this run alone.")] = {}


class RunForm(Form, kw_only=True):
    """Keys that a case gives to all its subjects, unless a subject has its own."""

    timeout: Annotated[Seconds | None, _about("Seconds for each run.")] = None
    memory: Annotated[int | str | None, _about("Memory for each run: 512M, 4G.")] = None
    fail_on: Annotated[str | None, _about("Output that means failure even on exit 0.")] = None
    expect: Annotated[str | None, _about("Text that the last run must print.")] = None
    rtol: Annotated[Allowance | None, _about("The relative tolerance of `expect`.")] = None
    atol: Annotated[Allowance | None, _about("The absolute tolerance of `expect`.")] = None
    runs: Annotated[Runs | None, _about("Processes in a row that share one HOME.")] = None
    steps: Annotated[list[StepForm], _about("In place of `runs`.")] = []
    as_of: Annotated[Any, _about("Resolve dependencies as of a date, or `release`.")] = None
    pass_env: Annotated[list[str], _about("Your variables to pass on, and never store.")] = []


class SubjectForm(RunForm, kw_only=True):
    """The software that one script exercises."""

    description: str = ""
    script: Annotated[str | None, _about("A file in the case's folder.")] = None
    command: Annotated[list[str], _about("In place of `script`, for any language.")] = []
    suite: Annotated[str | None, _about("In place of `script`: a project's folder.")] = None
    ops: Annotated[str | None, _about("In place of `script`: a library to check.")] = None
    args: Annotated[list[str], _about("Arguments for the script, or a suite's for pytest.")] = []
    axes: Annotated[list[str], _about("The axes along which it varies.")] = []
    values: Annotated[AxisTable, _about("Values for axes that the profile leaves open.")] = {}
    requires: Annotated[list[str], _about("Requirements, as pip takes them.")] = []
    no_group: Annotated[bool, _about("For a suite: omit what it lists for its tests.")] = False
    build: Annotated[list[str], _about("Packages to build from source.")] = []
    mode: Annotated[str, _about("`run`, or `compile` if it only compiles.")] = "run"
    only: Annotated[AxisTable, _about("A selector of the cells that make sense.")] = {}


class KnownForm(Form, kw_only=True):
    """A failure that the case expects."""

    subject: str | None = None
    when: Annotated[AxisTable, _about("A selector, matched against measured values.")] = {}
    tests: Annotated[list[str], _about("In a suite: the ids of the tests that fail so.")] = []
    status: Annotated[str | None, _about("fail, crash, timeout, flaky or unsupported.")] = None
    matches: Annotated[str | None, _about("A regular expression, searched in the output.")] = None
    reason: str = ""
    reported: Annotated[bool, _about("Taken from a report, not measured.")] = False
    advisory: Annotated[bool, _about("Unconfirmed: another outcome does not fail a run.")] = False


class ReferenceForm(Form, kw_only=True):
    """The subject whose printed values those of the other cells are held against."""

    subject: str
    when: Annotated[AxisTable, _about("A selector of that subject's cells to prefer.")] = {}
    dtype: Annotated[str, _about("The values' format: f64, f32, f16 or bf16.")] = "f64"
    lines: Annotated[str | None, _about("A regular expression for the lines with values.")] = None


class CaseForm(RunForm, kw_only=True):
    """A compatlab case: cases/NAME/case.toml."""

    title: str = ""
    source: Annotated[str | None, _about("The link to the bug's report.")] = None
    cause: str | None = None
    workaround: str | None = None
    symptoms: Annotated[list[str], _about("Regular expressions for `diagnose`.")] = []
    axes: Annotated[AxisTable, _about("Values for axes that the profile leaves open.")] = {}
    subjects: dict[str, SubjectForm]
    known: list[KnownForm] = []
    reference: ReferenceForm | None = None


class JobForm(Form, kw_only=True):
    """One kind of machine in the nightly workflow."""

    host: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][\w.-]{0,59}$", description="Its host label.")]
    runner: Annotated[list[str], Meta(min_length=1, description="GitHub's runner labels.")]
    shards: Annotated[int, Meta(ge=1, le=256, description="Machines that share its cells.")] = 1
    profile: Annotated[str | None, _about("Another profile to run in place of this one.")] = None
    axes: Annotated[AxisTable, _about("Values that replace the profile's.")] = {}
    exclude: Annotated[list[AxisTable], _about("Selectors of cells that it leaves out.")] = []
    setup: Annotated[str, _about("Shell commands that prepare the runner.")] = ""
    opt_in: Annotated[bool, _about("It runs only when enabled by its host label.")] = False
    advisory: Annotated[
        bool, _about("Surprises of subjects that have known failures do not fail the night.")
    ] = False


class ProfileForm(Form, kw_only=True):
    """A compatlab profile: matrix/NAME.toml."""

    description: str = ""
    cases: Annotated[list[str], _about("Globs of case names. The default is all.")] = []
    allow_unavailable: Annotated[list[str], _about("Reason codes that leave the exit 0.")] = []
    as_of: Annotated[Any, _about("Resolve dependencies as of a date, or `release`.")] = None
    axes: Annotated[AxisTable, _about("The values of each axis.")] = {}
    exclude: Annotated[list[AxisTable], _about("Selectors of cells to leave out.")] = []
    include: Annotated[list[AxisTable], _about("Cells to add, after `exclude`.")] = []
    jobs: Annotated[list[JobForm], _about("The machines of the nightly workflow.")] = []
    dependents: Annotated[list[str], _about("Projects for `check --dependents-in`.")] = []
