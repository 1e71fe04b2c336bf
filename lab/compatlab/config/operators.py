"""Completes a subject whose tests are the operator checks of a library."""

import re

from msgspec.structs import replace

from compatlab.config import script
from compatlab.config.document import inside
from compatlab.errors import BadInput, choose
from compatlab.model.case import AxisValues, File, Subject, Suite
from compatlab.operators.libraries import CELL, LIBRARIES, OF_THE_USER, usual_name
from compatlab.operators.table import selected

CASE = "ops"
"""The case that `compatlab ops` makes up, and in which `accept` keeps its known failures."""
TIMEOUT = 30.0
"""The default limit of one call into the library, in seconds."""


def with_operators(
    subject: Subject, written: str, given: AxisValues, files: dict[str, File]
) -> Subject:
    """Return the subject with what its library needs. A program of the lab's is added to `files`.

    `given` has the case's values for the axes.
    """
    if len(subject.steps) > 1 or subject.fail_on or subject.expect is not None:
        raise BadInput("`ops` takes none of `runs`, `steps`, `fail_on` and `expect`")
    selected(subject.args)
    name = usual_name(written)
    library = LIBRARIES.get(name, OF_THE_USER)
    requires, python = list(library.requires), None
    if name.endswith(".py"):
        with inside(choose("file", name, files)):
            source = script.read(name, files[name].content)
        files[name] = File(source.content)
        requires, python = list(source.requires), source.requires_python
    elif not all(re.fullmatch(r"\w+", part) for part in name.split(".")):
        raise BadInput(f"{written!r} is neither the name of a module nor a file that ends in .py")
    defaults: AxisValues = {"device": ("cpu",) if name != "cupy" else ("cuda",)}
    if library.compiler:
        defaults["cc"] = (library.compiler,)
    if library.program and library.axis:
        files[library.program] = File((CELL / library.program).read_bytes())
        defaults[library.axis] = ("latest",)
    values = defaults | given
    used = tuple(dict.fromkeys([*subject.axes, *defaults]))
    return replace(
        subject,
        script=library.program,
        axes=used,
        values={axis: values[axis] for axis in (*used, "platform") if axis in values},
        requires=tuple(dict.fromkeys([*requires, *subject.requires])),
        requires_python=python,
        only=({"cc": ("clang",)} if library.compiler == "clang" else {}) | subject.only,
        suite=Suite(library=name),
    )
