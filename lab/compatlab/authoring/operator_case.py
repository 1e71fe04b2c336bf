"""Makes the case of `compatlab ops` from its arguments, and writes it into a lab for `accept`."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from compatlab import axes
from compatlab.authoring.script import Flags, draft
from compatlab.authoring.toml_edit import assignment
from compatlab.config import values, well_known
from compatlab.config.case import build_case, read_files
from compatlab.config.forms import CaseForm, SubjectForm
from compatlab.config.operators import CASE, TIMEOUT
from compatlab.errors import BadInput, suggest
from compatlab.model.case import DEFAULT_MEMORY, AxisValues, Case, File, Subject
from compatlab.model.existing import is_existing
from compatlab.model.versions import is_path, is_url
from compatlab.operators.libraries import LIBRARIES, OF_THE_USER, usual_name
from compatlab.packages.services import Services
from compatlab.provision.catalog import check_known

TITLE = "Which operator works in which type"


def case_of(libraries: Iterable[str], given: AxisValues, flags: Flags, services: Services) -> Case:
    """Return a case with a subject for each library. `flags.args` are the words of `-k`."""
    names = list(dict.fromkeys(map(usual_name, libraries)))
    subjects: dict[str, SubjectForm] = {}
    files: dict[str, File] = {}
    for name in names:
        used = [axis for axis in given if axis != "platform" and _applies(axis, name, names)]
        library, requires, own = name, list(flags.requires), dict[str, File]()
        if name not in LIBRARIES:
            library, requires, own = _of_the_user(name, used, flags, given, services)
        label = Path(library).stem if library.endswith(".py") else library
        clashes = [path for path, file in own.items() if files.get(path, file) != file]
        if label in subjects or clashes:
            raise BadInput(f"two of the libraries have a file named {library}; rename one")
        files |= own
        subjects[label] = SubjectForm(
            ops=library,
            axes=used,
            args=list(flags.args),
            requires=requires,
            timeout=flags.timeout,
            memory=flags.memory,
            as_of=flags.as_of,
        )
    return build_case(CASE, CaseForm(title=TITLE, subjects=subjects), files)


def _applies(axis: str, name: str, names: Sequence[str]) -> bool:
    """Whether an axis varies a library's cells. One that is another library's own does not."""

    def owns(each: str) -> bool:
        library = LIBRARIES.get(each, OF_THE_USER)
        if axis == "cc":
            return bool(library.compiler)
        if axis == "rust" or axis.startswith("crate."):
            return bool(library.program)
        return axis == (library.axis or f"pkg.{canonicalize_name(each.partition('.')[0])}")

    return owns(name) or not any(map(owns, names))


def _of_the_user(
    name: str, used: list[str], flags: Flags, given: AxisValues, services: Services
) -> tuple[str, list[str], dict[str, File]]:
    """Return what a case calls a module or a file, with its requirements and its files."""
    top, requires = name.partition(".")[0], list(flags.requires)
    pythons = given.get("python", ())
    read = partial(draft, axes=used, flags=Flags(requires=flags.requires), pythons=pythons)
    is_file = name.endswith(".py") or "/" in name
    path = Path(name if is_file else f"{top}.py")
    package = Path(name if is_file else top)
    is_installed = top.replace("_", "-") in _projects(requires, used)
    if (package / "__init__.py").is_file() and (is_file or not is_installed):
        found = read(package / "__init__.py").subject.requires
        whole = package.resolve()
        own = [each for each in found if Requirement(each).name != canonicalize_name(whole.name)]
        return whole.name if is_file else name, own, read_files(whole.parent, [whole])
    if is_file or (path.is_file() and not is_installed):
        if path.suffix != ".py":
            raise BadInput(f"{path} is neither an adapter's .py file nor a package's folder")
        drafted = read(path)
        return path.name, drafted.subject.requires, dict(drafted.files)
    name = name.replace("-", "_")
    project = well_known.providers(name)[0]
    from_elsewhere = any(Requirement(values.requirement(each)).url for each in requires) or any(
        is_path(value) or is_url(value) for axis in used for value in given[axis]
    )
    in_own_environment = "env.PYTHONPATH" in used or (pythons and all(map(is_existing, pythons)))
    if not (is_installed or from_elsewhere or in_own_environment):
        try:
            check_known(services, project)
        except BadInput:
            if not (requires or any(map(axes.is_package, used))):  # those may provide the module
                raise BadInput(
                    f"{name} is no library that the lab knows, no file here and no package on "
                    f"the index; {suggest(name, LIBRARIES)}"
                ) from None
        else:
            requires.append(project)
    return name, requires, {}


def _projects(requires: Iterable[str], used: Iterable[str]) -> set[str]:
    named = (Requirement(values.requirement(each)).name for each in requires)
    return {*map(canonicalize_name, named), *filter(None, map(axes.python_package, used))}


def with_subjects(
    text: str, subjects: Mapping[str, Subject], values: Mapping[str, AxisValues]
) -> str:
    """Return a case.toml with a table for each of these subjects, which runs all its checks."""
    text = text or assignment(("title", TITLE)) + "\n"
    for name, subject in subjects.items():
        assert subject.suite
        own = LIBRARIES.get(subject.suite.library or "", OF_THE_USER).requires
        settings = {
            "ops": subject.suite.library,
            "axes": list(subject.axes),
            "requires": [each for each in subject.requires if each not in own],
            "timeout": subject.timeout != TIMEOUT and subject.timeout,
            "memory": subject.memory != DEFAULT_MEMORY and subject.memory,
            "as_of": subject.as_of,
            **{f"values.{axis}": list(listed) for axis, listed in values[name].items()},
        }
        lines = [assignment(pair) for pair in settings.items() if pair[1]]
        text += "\n".join(["", f'[subjects."{name}"]', *lines, ""])
    return text
