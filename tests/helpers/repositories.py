"""Git repositories of a package `thing`, whose build needs no index."""

import subprocess
import sys

from indexes import PYPROJECT, git

BACKEND = """
import os, pathlib, subprocess, zipfile

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    if os.path.exists("unbuildable"):
        raise SystemExit("error: this commit does not build")
    described = subprocess.check_output(["git", "describe", "--tags", "--long"], text=True)
    tag, distance, _ = described.strip().rsplit("-", 2)
    version = "".join(c for c in tag.replace("_", ".") if c in "0123456789.").strip(".")
    version += "" if distance == "0" else f".post{distance}"
    info, path = f"thing-{version}.dist-info", f"thing-{version}-py3-none-any.whl"
    files = {str(p.relative_to("src")): p.read_bytes() for p in pathlib.Path("src").rglob("*.py")}
    if os.path.exists("fast.c"):
        subprocess.run(["cc", "-shared", "-fPIC", "fast.c", "-o", "fast.so"], check=True)
        files["thing/fast.so"] = pathlib.Path("fast.so").read_bytes()
    files[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\\nName: thing\\nVersion: {version}\\n"
        "Project-URL: Source, https://github.com/example/thing/tree/main\\n"
    )
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
    files[f"{info}/RECORD"] = "".join(f"{name},,\\n" for name in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(os.path.join(wheel_directory, path), "w") as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return path
"""
MODULE = "src/thing/__init__.py"


def module(step=1, note=0):
    """`thing.add(1)` is 2 unless `step` changes. `note` changes another line."""
    return f"NOTE = {note}\n\n\ndef add(x):\n    return x + {step}\n"


class Repository:
    def __init__(self, folder, files=None, inner=""):
        """`inner` is the project's folder within the repository."""
        self.folder, self.project = folder, folder / inner
        self.project.mkdir(parents=True)
        self.git("init", "-b", "main")
        self.git("config", "uploadpack.allowFilter", "true")
        pyproject = f'{PYPROJECT}[project]\nname = "thing"\ndynamic = ["version"]\n'
        start = {"pyproject.toml": pyproject, "backend.py": BACKEND, MODULE: module()}
        self.commit("Start", start | {".gitignore": "*.so\n__pycache__\n"} | (files or {}))

    def git(self, *arguments):
        return git(self.folder, "-c", "protocol.file.allow=always", *arguments).strip()

    def commit(self, subject, files=None):
        """None removes a file. Without files, it changes the notes."""
        for name, text in (files or {"NOTES.md": subject}).items():
            (path := self.project / name).parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(text)
        self.git("add", "--all")
        self.git("commit", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def release(self, tag, wheels=None):
        self.git("tag", "-a", tag, "-m", "A release")
        if wheels:
            wheels.mkdir(exist_ok=True)
            build = f"import backend; backend.build_wheel({str(wheels)!r})"
            subprocess.run([sys.executable, "-B", "-c", build], cwd=self.project, check=True)


def state_of(folder):
    """Every file of a checkout and of its repository, with its time."""
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}
