"""Empty wheels that stand for installed packages, so that the resolver chooses no second copy."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

from packaging.utils import canonicalize_name

from compatlab.model.versions import version_or_none

MARK = "system-package"
"""A file in the `.dist-info` of every stub."""


def stem_of(name: str, version: str) -> str:
    return f"{canonicalize_name(name).replace('-', '_')}-{version_or_none(version)}"


def path_in(folder: Path, name: str, version: str) -> Path:
    return folder / f"{stem_of(name, version)}-py3-none-any.whl"


def write(folder: Path, name: str, version: str, requires: Iterable[str], mark: str = "") -> None:
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
        MARK: mark,
    }
    with zipfile.ZipFile(path_in(folder, name, version), "w") as wheel:
        for file, text in files.items():
            wheel.writestr(f"{stem_of(name, version)}.dist-info/{file}", text)
