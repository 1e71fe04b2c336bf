"""Runs one Windows program under Wine, and ends as a Linux process would have.

    launcher.py WINE SERVER TEMPLATE PYTHON VENV PROGRAM [ARGUMENT...]

Each attempt at a cell gets a prefix of its own, whose drive C: holds the cell's folders, and
links to the interpreter and the virtual environment. What the launcher learns, it leaves for
`compatlab.agent.reports`. It runs as a script, so it imports only the standard library.
"""

import codecs
import contextlib
import fcntl
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import NamedTuple

USER = "user"
FOLDERS = {"work": r"C:\cell\work", "tmp": r"C:\cell\tmp", "home": rf"C:\users\{USER}"}
"""Where Windows sees the folders of an attempt."""
PYTHON, VENV = r"C:\Python", r"C:\venv"
CACHE = "D:"
"""The drive to which those two links lead."""

_OVERRIDES = (
    "ucrtbase=n,b;"  # Microsoft's C library, which comes with the interpreter, before Wine's
    "mscoree,mshtml,winemenubuilder.exe,winex11.drv,winewayland.drv="  # no installers or desktop
)
_LONGEST_START = 45
"""Seconds that Wine may take to start, which do not count against the script's time limit."""
_LINUX_ONLY = re.compile(r"LANG=C\.UTF-8|TERM=dumb|(?:PATH|PWD|OLDPWD|SHLVL|_)=.*")
_FRESH_FOLDER = re.compile(r"HOME|TMPDIR|XDG_\w+")
_SIGNALS = {
    **dict.fromkeys((0xC0000005, 0xC0000006, 0xC00000FD), signal.SIGSEGV),
    **dict.fromkeys((0xC000001D, 0xC0000096), signal.SIGILL),
    **dict.fromkeys(range(0xC000008D, 0xC0000096), signal.SIGFPE),
    0x80000002: signal.SIGBUS,
    0x80000003: signal.SIGTRAP,
    0xC000013A: signal.SIGINT,
    0xE06D7363: signal.SIGABRT,  # an uncaught C++ exception
}
"""The signal that Linux sends where Windows raises each exception."""
_RAISED = {b"Segmentation": signal.SIGSEGV, b"Floating": signal.SIGFPE, b"Illegal": signal.SIGILL}

_MARK = re.compile(rb"\0compatlab (\w+)\0")
"""What `starter.py` writes: `started`, and then the program's exit status."""
_SYSTEM_LIBRARY = (
    rb"(?:(?:api|ext)-ms-win-[\w-]+|bcryptprimitives|coremessaging|d3d12core|directml|dxcore"
    rb"|icu(?:in|uc)?|wldp)\.dll"
)
_LACKS = re.compile(
    rb"nimplemented function (\S+?),? (?:aborting|called)"
    rb"|:import_dll Library ((?i:%s)) .* not found"
    % _SYSTEM_LIBRARY
    # It reports success and makes no link. pytest tries one for each folder, and needs none.
    + rb"|:(CreateSymbolicLink)W \((?!L\"[^\"]*pytest-of-[^\"]*current\")"
)
_NOT_IMPLEMENTED = re.compile(rb"\[WinError (?:120|-2147467263|-2147483392)\][^\r\n]*")
_WINE_SAYS = re.compile(rb"(?m)^(?:[0-9a-f]{4}:(?:err|fixme):|wine: ).*\n")


class Wine(NamedTuple):
    program: str
    server: str

    def variables(self, prefix: str, home: str) -> dict[str, str]:
        """Return all the variables of Wine's own processes."""
        zone = {"TZ": os.environ["TZ"]} if "TZ" in os.environ else {}
        return zone | {
            "PATH": os.defpath,
            "HOME": home,
            "USER": USER,
            "LANG": "C.UTF-8",
            "WINEPREFIX": prefix,
            "WINEARCH": "win64",
            "WINEDLLOVERRIDES": _OVERRIDES,
            "WINEDEBUG": "-all,err+module,fixme+file",
        }

    def stop(self, variables: dict[str, str]) -> None:
        """End every process of a prefix, which saves its registry."""
        subprocess.run([self.server, "-k"], env=variables, stderr=subprocess.DEVNULL)
        remove_socket(variables["WINEPREFIX"])


def place_socket(prefix: str, folder: str) -> None:
    """Have Debian's Wine keep its socket in `folder`, where it would leave a new one in /tmp.

    It reads the name from this file. Setting TMPDIR instead makes its Wine 10 crash.
    """
    with open(f"{prefix}/wineserver", "x") as file:
        file.write(os.path.relpath(f"{os.path.realpath(folder)}/socket", os.path.realpath("/tmp")))
    os.chmod(file.name, 0o400)


def remove_socket(prefix: str) -> None:
    """Remove the server's folder, where other builds of Wine keep it."""
    status, user = os.stat(prefix), os.getuid()
    for folder in (f"/tmp/.wine-{user}", f"/run/user/{user}/wine"):
        shutil.rmtree(f"{folder}/server-{status.st_dev:x}-{status.st_ino:x}", ignore_errors=True)


def signal_of(status: int, fatal: bytes | None) -> signal.Signals | None:
    """Return the signal for an exit status that means a crash.

    `abort()` and `raise()` exit with 3. `fatal` is the word after `Fatal Python error:`.
    """
    if status == 3 and fatal is not None:
        return _RAISED.get(fatal, signal.SIGABRT)
    return _SIGNALS.get(status, signal.SIGABRT if 0xC0000000 < status < 0xC0010000 else None)


def lacking(messages: bytes, output: bytes) -> str | None:
    """Return what Wine lacks, going by its own messages and by the program's errors."""
    if found := _LACKS.search(messages):
        return next(filter(None, found.groups())).decode(errors="replace")
    if found := _NOT_IMPLEMENTED.search(output):
        return f"a function ({found[0].decode(errors='replace')[:200]})"
    return None


class Drive:
    """The prefix of one attempt, in the folder `root`."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.folder = f"{root}/wine"
        self.prefix = f"{self.folder}/prefix"
        self._places = {f"{root}/{name}": place for name, place in FOLDERS.items()}
        self._places[f"{self.prefix}/drive_c"] = "C:"

    @contextlib.contextmanager
    def opened(self, wine: Wine, template: str, python: str, venv: str) -> Iterator[None]:
        """Make the prefix if need be. The last of a cell's programs to end stops Wine."""
        os.makedirs(self.folder, exist_ok=True)
        shared = {python: PYTHON} | ({venv: VENV} if venv else {})
        self._places |= shared
        with open(f"{self.folder}/turn", "w") as turn, open(f"{self.folder}/users", "w") as users:
            fcntl.flock(turn, fcntl.LOCK_EX)
            fcntl.flock(users, fcntl.LOCK_SH)
            if not os.path.exists(self.prefix):
                self._create(template)
            for folder, place in shared.items():
                _link(self._path(place), folder)
            if self.spell(os.getcwd()).startswith("/"):
                _link(f"{self.prefix}/dosdevices/z:", "/")
            fcntl.flock(turn, fcntl.LOCK_UN)
            try:
                yield
            finally:
                fcntl.flock(turn, fcntl.LOCK_EX)
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    wine.stop(wine.variables(self.prefix, self.folder))

    def spell(self, text: str) -> str:
        """Return a path in one of the cell's folders as Windows sees it. Other text stays."""
        for folder, place in self._places.items():
            if f"{text}/".startswith(f"{folder}/"):
                return place + text.removeprefix(folder).replace("/", "\\")
        return text

    def _create(self, template: str) -> None:
        """Copy the template's folders and settings. Its read-only files, 700 MB, are linked."""

        def copy(source: str, target: str) -> None:
            writable = os.stat(source).st_mode & 0o200
            (shutil.copyfile if writable else os.symlink)(source, target)

        shutil.copytree(template, self.prefix, symlinks=True, copy_function=copy)
        place_socket(self.prefix, self.folder)
        os.unlink(f"{self.prefix}/dosdevices/z:")  # with it, /tmp and /etc would be Linux's
        _link(
            f"{self.prefix}/dosdevices/{CACHE.lower()}", os.path.abspath(f"{template}/../../../..")
        )
        profile = self._path(FOLDERS["home"])
        shutil.copytree(profile, f"{self.root}/home", dirs_exist_ok=True)
        shutil.rmtree(profile)
        for name, place in FOLDERS.items():  # moved, so that a path is its own real path
            os.makedirs(f"{self.root}/{name}", exist_ok=True)
            os.renames(f"{self.root}/{name}", self._path(place))
            os.symlink(self._path(place), f"{self.root}/{name}")

    def _path(self, place: str) -> str:
        return f"{self.prefix}/drive_c{place[2:]}".replace("\\", "/")


def _link(link: str, target: str) -> None:
    if os.path.islink(link) and os.readlink(link) != target:  # an earlier step's
        os.unlink(link)
    with contextlib.suppress(FileExistsError):
        os.symlink(target, link)


def _outside(path: str, drive: str = r"\\?\unix") -> str:
    """Return Wine's name for any path of this machine."""
    return drive + path.replace("/", "\\") if path.startswith("/") else path


def _windows_variables(drive: Drive, is_logged: bool) -> dict[str, str]:
    """Return the cell's variables, less those that Windows would not have."""
    variables = {
        name: drive.spell(value)
        for name, value in os.environ.items()
        if not _LINUX_ONLY.fullmatch(f"{name}={value}")
        if not (_FRESH_FOLDER.fullmatch(name) and "/compatlab-" in value)
    }
    if mark := variables.get("COMPATLAB_END_MARK"):
        variables["COMPATLAB_END_MARK"] = _outside(mark)
    if settings := variables.get("COMPATLAB_STARTUP"):
        _, modules, report = settings.split(" ", 2)
        variables["COMPATLAB_STARTUP"] = f"{int(is_logged)} {modules} {_outside(report)}"
    path = [rf"{VENV}\Scripts", rf"{PYTHON}\Library\bin"]
    return {"TEMP": FOLDERS["tmp"], "TMP": FOLDERS["tmp"], **variables, "PATH": ";".join(path)}


def _report(root: str, name: str, text: str | None) -> None:
    with contextlib.suppress(OSError):
        os.unlink(f"{root}/{name}")
    if text:
        with contextlib.suppress(OSError):
            os.symlink(text, f"{root}/{name}")


class _Relay:
    """Passes the program's output on. Wine's services would hold the cell's own pipes open."""

    def __init__(self, root: str, log: int | None) -> None:
        self.status: int | None = None
        self.started = False
        self.fatal: bytes | None = None
        self.messages = b""
        """The last of what Wine itself has said."""
        self._root, self._began = root, time.monotonic()
        self._tail = b""
        codecs.register_error("cp1252", _as_cp1252)
        decoder = codecs.getincrementaldecoder("utf-8")
        self.logged = {fd: decoder("cp1252") for fd in (1, 2) if os.fstat(fd).st_ino == log}
        self._is_first = not os.path.lexists(f"{root}/delay")
        if self._is_first:
            _report(root, "delay", str(_LONGEST_START))
            _report(root, "unavailable", "Wine did not start in time")

    def follow(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdout and process.stderr
        pipes = {process.stdout.fileno(): 1, process.stderr.fileno(): 2}
        while pipes:
            ended = self.status is not None or process.poll() is not None
            ready = select.select(list(pipes), [], [], 0 if ended else 0.2)[0]
            for pipe in ready:
                if chunk := os.read(pipe, 1 << 20):  # the whole pipe, so no mark is cut in two
                    self._receive(pipes[pipe], chunk)
                else:
                    del pipes[pipe]
            if ended:
                break
        for descriptor, decoder in self.logged.items():
            _write(descriptor, decoder.decode(b"", final=True).encode())

    def _receive(self, descriptor: int, chunk: bytes) -> None:
        said = b""
        if descriptor == 2:
            for mark in _MARK.findall(chunk):
                self._note(mark)
            chunk = _MARK.sub(b"", chunk)
            only_wine = not self.started or os.path.sameopenfile(1, 2)
            said = chunk if only_wine else b"".join(_WINE_SAYS.findall(chunk))
            chunk = b"" if only_wine else _WINE_SAYS.sub(b"", chunk)
        messages, output = self.messages + said, self._tail + chunk
        if self.started and (missing := lacking(messages, output)):
            _report(self._root, "unavailable", f"Wine lacks {missing}")
        self.fatal = (re.findall(rb"Fatal Python error: (\w*)", output) or [self.fatal])[-1]
        self.messages, self._tail = messages[-4000:], output[-300:]
        decoder = self.logged.get(descriptor)
        _write(descriptor, decoder.decode(chunk).encode() if decoder else chunk)

    def _note(self, mark: bytes) -> None:
        if mark != b"started":
            self.status = int(mark)
            return
        self.started, self.messages = True, b""
        if self._is_first:
            _report(self._root, "delay", f"{time.monotonic() - self._began:.3f}")
            _report(self._root, "unavailable", None)


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    """Read what is not UTF-8 in the code page that Python on Windows writes to a pipe."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


def _write(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def _run(wine: Wine, drive: Drive, relay: _Relay, command: list[str]) -> None:
    request = {
        "command": subprocess.list2cmdline(map(drive.spell, command)),
        "folder": _outside(drive.spell(os.getcwd()), "Z:"),
        "variables": _windows_variables(drive, bool(relay.logged)),
        "one_stream": os.path.sameopenfile(1, 2),
    }
    starter = os.path.join(os.path.dirname(os.path.abspath(__file__)), "starter.py")
    with tempfile.NamedTemporaryFile("w", dir=drive.folder) as file:
        file.write(ascii(request))
        file.flush()
        start = [rf"{PYTHON}\python.exe", "-I", "-S", _outside(starter), _outside(file.name)]
        process = subprocess.Popen(
            [wine.program, *start],
            env=wine.variables(drive.prefix, drive.folder),
            stdin=subprocess.DEVNULL if os.isatty(0) else None,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        relay.follow(process)


def main(arguments: list[str]) -> int:
    program, server, template, python, venv, *command = arguments
    wine = Wine(program, server)
    for number in (signal.SIGXCPU, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with contextlib.ExitStack() as stack:
        if settings := os.environ.get("COMPATLAB_STARTUP"):
            pipe, _, report = settings.split(" ", 2)
            root, log = os.path.dirname(report), int(pipe)
        else:  # a probe, or a user's shell
            root, log = stack.enter_context(tempfile.TemporaryDirectory(prefix="compatlab-")), None
        drive, relay = Drive(root), _Relay(root, log)
        try:
            stack.enter_context(drive.opened(wine, template, python, venv))
            _run(wine, drive, relay, command)
        except BrokenPipeError:
            return 128 + signal.SIGPIPE
        except OSError as error:
            relay.status, relay.messages = None, str(error).encode()
    if relay.status is None:
        cause = relay.messages.decode(errors="replace").strip().rpartition("\n")[2]
        summary = (
            f"Wine {'broke down' if relay.started else 'did not start'}: {cause or 'no message'}"
        )
        _report(root, "unavailable", summary)
        print(summary, file=sys.stderr)
        return 1
    if crash := signal_of(relay.status, relay.fatal):
        print(f"Windows exit status 0x{relay.status:08X}", file=sys.stderr, flush=True)
        signal.signal(crash, signal.SIG_DFL)
        signal.raise_signal(crash)
    return min(relay.status, 255)  # Linux keeps only 8 bits, and 256 must not become 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
