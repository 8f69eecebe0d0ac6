"""A transport is only a byte pipe to a command on a host. These are the local and ssh ones."""

import contextlib
import functools
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from fabricprobe.remote.calls import call
from fabricprobe.remote.pump import Pumped, Take

GRACE_S = 2
CHANGED_KEY = "its host key has changed; find out why, then update known_hosts"
UNKNOWN_KEY = "its host key is not in known_hosts; verify it and log in once with ssh"


class Refused(Exception):
    """A host could not be reached. The message is one line that says why."""


class Pipe(Protocol):
    def listen(self, take: Take) -> None:
        """Called first, and once. `take` is called from another thread, and must not wait."""

    def write(self, data: bytes) -> None:
        """Never waits, and never fails: a pipe that has broken comes to its end."""

    def end_input(self) -> None: ...

    def complaint(self) -> str:
        """What the transport or the remote shell said on standard error."""

    def close(self) -> None: ...


Transport = Callable[[str, str], Pipe]  # (host, shell command)


class ProcessPipe(Pumped):
    def __init__(self, argv: Sequence[str]) -> None:
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        # Its own session, so that Ctrl-C reaches us alone and we can end the remote work in order.
        self._process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        super().__init__(self._process.stdin, self._process.stdout)

    def complaint(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        size = os.fstat(self._stderr.fileno()).st_size
        return os.pread(self._stderr.fileno(), 8000, max(0, size - 8000)).decode(errors="replace")

    def close(self) -> None:
        """One that is stopped ignores SIGTERM, and one stuck in the kernel outlives SIGKILL."""
        self.end_input()
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self._process.poll() is None:
                with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(self._process.pid, number)  # the group holds any ssh to a jump host
                    self._process.wait(GRACE_S)


def local(host: str, command: str) -> Pipe:
    return ProcessPipe(["sh", "-c", f"exec {command}"])


class SshConfig:
    """Asks ssh itself what the configuration means, so Include, Match and aliases all hold."""

    def __init__(self, path: Path | None) -> None:
        self.ssh = ["ssh", *(["-F", str(path)] if path else [])]
        self.lookup = functools.cache(self._lookup)

    def jump_host(self, host: str) -> str:
        settings = self.lookup(host)
        return settings.get("proxyjump", settings.get("proxycommand", [""]))[0].partition(",")[0]

    def _lookup(self, host: str) -> dict[str, list[str]]:
        done = call([*self.ssh, "-G", "--", host], Refused, 30)
        if done.returncode:
            raise Refused(f"ssh: {(done.stderr.strip() or 'it failed').splitlines()[0]}")
        settings: dict[str, list[str]] = {}
        for line in done.stdout.splitlines():
            name, _, value = line.partition(" ")
            settings.setdefault(name, []).append(value)
        return settings


def trusts_new_keys(settings: dict[str, list[str]]) -> bool:
    return settings["stricthostkeychecking"][0] in ("false", "no", "off", "accept-new")


class Ssh:
    def __init__(self, config: SshConfig, connect_s: float) -> None:
        self.config, self.connect_s = config, connect_s

    def __call__(self, host: str, command: str) -> Pipe:
        # "StrictHostKeyChecking no" would let a changed key through; accept-new does not.
        strictness = "accept-new" if trusts_new_keys(self.config.lookup(host)) else "yes"
        options = (
            f"StrictHostKeyChecking={strictness} ConnectTimeout={round(self.connect_s) or 1}"
            " BatchMode=yes LogLevel=ERROR RemoteCommand=none ClearAllForwardings=yes"
        )
        flags = [word for option in options.split() for word in ("-o", option)]
        return ProcessPipe([*self.config.ssh, "-Tax", *flags, "--", host, command])


def one_line(complaint: str) -> str:
    if "HOST IDENTIFICATION HAS CHANGED" in complaint or "REVOKED HOST KEY" in complaint:
        return CHANGED_KEY
    if "Host key verification failed" in complaint:
        return UNKNOWN_KEY
    lines = [line.strip() for line in complaint.splitlines() if line.strip()]
    telling = [
        line for line in lines if not re.match(r"Connection closed by UNKNOWN|kex_exchange", line)
    ]
    return (telling or lines or ["the connection closed"])[-1][:200]
