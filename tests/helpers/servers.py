"""Real servers for tests to start on loopback."""

import os
import pwd
import shlex
import shutil
import socket
import subprocess
from contextlib import contextmanager

from labs import wait_until
from support import need


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(argv, log, **keywords):
    with log.open("wb") as file:
        process = subprocess.Popen(
            list(map(str, argv)), stdin=subprocess.DEVNULL, stdout=file, stderr=file, **keywords
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


class Sshd:
    """An sshd whose sessions have a HOME of their own, and the PATH that their host name chooses.

    `ssh` reads no configuration from $HOME, so a script of that name in `bin` stands for the
    user's set-up.
    """

    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home of someone"
        self.bin = folder / "bin"
        self.port = free_port()
        self.process = None
        self._keys = []
        self._hosts = []
        for each in (self.home, self.bin):
            each.mkdir()
        for name in ("host_key", "other_key"):
            self._new_key(name)

    def add_host(self, name, path, *, host_key="host_key"):
        """`host_key` is the one that the client believes it to have, if any."""
        key = self._new_key(f"{name}.key")
        variables = {"PATH": path, "HOME": self.home, "API_TOKEN": "ghp_0123456789"}
        options = ",".join(f'environment="{name}={value}"' for name, value in variables.items())
        self._keys.append(f"{options} {key}")
        known = self.folder / f"{name}.known"
        believed = host_key and (self.folder / f"{host_key}.pub").read_text()
        known.write_text(f"[127.0.0.1]:{self.port} {believed}" if believed else "")
        self._hosts.append(
            f"Host {name}\nIdentityFile {self.folder}/{name}.key\nUserKnownHostsFile {known}\n"
        )

    @contextmanager
    def serving(self):
        server = shutil.which("sshd", path=f"{os.defpath}:/usr/sbin")
        need(server and shutil.which("ssh"), "OpenSSH's server and client")
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        everywhere = (
            f"Host *\nHostName 127.0.0.1\nPort {self.port}\n"
            "IdentitiesOnly yes\nIdentityAgent none\n"
            f"User {pwd.getpwuid(os.getuid()).pw_name}\nGlobalKnownHostsFile /dev/null\n"
        )
        (self.folder / "config").write_text("".join(self._hosts) + everywhere)
        (self.folder / "authorized").write_text("".join(self._keys))
        client = shlex.join([shutil.which("ssh"), "-F", str(self.folder / "config")])
        (self.bin / "ssh").write_text(f'#!/bin/sh\nexec {client} "$@"\n')
        (self.bin / "ssh").chmod(0o755)
        settings = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": self.folder / "host_key",
            "AuthorizedKeysFile": self.folder / "authorized",
            "PidFile": "none",
            "StrictModes": "no",
            "PasswordAuthentication": "no",
            "PermitUserEnvironment": "yes",
            "MaxStartups": 50,
        }
        options = [f"-o{name}={value}" for name, value in settings.items()]
        log = self.folder / "sshd.log"
        with running([server, "-D", "-e", "-f", os.devnull, *options], log) as self.process:
            wait_until(lambda: "listening" in log.read_text() or self.process.poll() is not None)
            assert self.process.poll() is None, log.read_text()
            yield self

    def _new_key(self, name):
        need(shutil.which("ssh-keygen"), "OpenSSH's client")
        path = self.folder / name
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
        return (self.folder / f"{name}.pub").read_text()
