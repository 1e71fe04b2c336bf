"""The `blas` axis, and how conda's build of a package stands beside the index's."""

from msgspec.structs import replace

from compatlab.axes.axis import Axis
from compatlab.axes.dependencies import PYTHON_PACKAGES
from compatlab.errors import choose
from compatlab.model.case import AxisValues
from compatlab.model.outcome import CONDA, Needs

BLAS = "blas"
BLAS_LIBRARIES = ("openblas", "mkl")


class BlasAxis(Axis):
    """The linear algebra library behind conda-forge's builds of numpy, scipy and their like."""

    default = "openblas"

    def clean(self, value: str) -> str:
        return choose(BLAS, value.strip().lower(), BLAS_LIBRARIES)

    def add_to(self, needs: Needs, value: str) -> Needs:
        return replace(needs, blas=value)


def by_origin(values: AxisValues) -> list[AxisValues]:
    """Split a subject's values in two where `pkg.NAME` and `conda.NAME` name one package.

    A cell can have only one build of it, so those axes add up and do not multiply. `blas` goes
    with conda's builds, since a wheel brings its own.
    """
    wheel_of = {
        axis: wheel
        for axis in values
        if axis.startswith(f"{CONDA}.")
        if (wheel := f"{PYTHON_PACKAGES}.{axis.partition('.')[2].replace('_', '-')}") in values
    }
    if not wheel_of:
        return [values]
    left_out = ({BLAS, *wheel_of}, set(wheel_of.values()))
    return [{a: v for a, v in values.items() if a not in other} for other in left_out]
