"""The axes that choose packages."""

import re
from typing import Any

from msgspec.structs import replace

from compatlab.axes.axis import Axis, Catalog, Kind
from compatlab.errors import BadInput
from compatlab.model.outcome import Needs
from compatlab.model.versions import PEP440, Scheme, is_path, is_url

PYTHON_PACKAGES = "pkg"
"""The prefix of the axes whose packages are installed into the cell's Python."""


class PackageAxis(Axis):
    """`pkg.NAME` and its like: a release, `latest`, a git URL or a path."""

    kind: Kind = "package"
    default = "latest"
    scheme: Scheme[Any] = PEP440

    def __init__(self, name: str) -> None:
        self.name = name
        self.prefix, _, self.package = name.partition(".")

    def clean_name(self) -> str:
        if found := re.fullmatch(r"([^\[]+)\[.*\]", self.package):
            raise BadInput(
                f"an axis cannot name an extra; write {self.prefix}.{found[1]}, and add the "
                f"extra with --with '{self.package}', or with `requires` in a case"
            )
        if not re.fullmatch(r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?", self.package):
            raise BadInput(f"the axis {self.name!r} needs a package's name, as in pkg.numpy")
        package = re.sub(r"[-_.]+", "-", self.package).lower()
        if package == "refrt":
            raise BadInput("pkg.refrt is no axis: the lab brings its own refrt; use `requires`")
        return f"{self.prefix}.{package}"

    def clean(self, value: str) -> str:
        value = value.strip()
        if is_path(value) or is_url(value):
            return value
        if value.lower() == "latest":
            return "latest"
        release = self.scheme.parse(value.removeprefix("=="))
        if release is None:
            raise BadInput(
                f"{value!r} is not a version; write one like 0.9.2, latest, 0.9.0..0.14.0, "
                "a git URL, or a path that begins with ./, ../ or /"
            )
        return self.scheme.spell(release)

    def is_floating(self, value: str) -> bool:
        return value == "latest"

    def releases(
        self, first: str, last: str, day: str | None, catalog: Catalog
    ) -> list[str] | None:
        return catalog.expand(self.name, first, last, day)

    def pin(self, value: str, day: str | None, catalog: Catalog) -> str | None:
        return catalog.pin(self.name, value, day)

    def add_to(self, needs: Needs, value: str) -> Needs:
        if self.prefix == PYTHON_PACKAGES:
            return replace(needs, packages=(*needs.packages, (self.package, value)))
        others = (*needs.other_packages, (self.prefix, self.package, value))
        return replace(needs, other_packages=others)
