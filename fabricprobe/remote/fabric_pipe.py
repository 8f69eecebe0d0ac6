"""The Fabric transport, for password logins. Switches use its connections too."""

import contextlib
import logging
import os
import queue
import subprocess
import threading
from pathlib import Path
from typing import Any

import fabric
import paramiko
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from fabricprobe.remote.pipes import (
    CHANGED_KEY,
    UNKNOWN_KEY,
    Pipe,
    Refused,
    SshConfig,
    trusts_new_keys,
)
from fabricprobe.remote.pump import Take

logging.getLogger("paramiko").addHandler(logging.NullHandler())  # or it prints tracebacks
Settings = dict[str, list[str]]
BROKEN = (paramiko.SSHException, OSError, EOFError)


class KnownHosts(paramiko.MissingHostKeyPolicy):
    """Fabric would accept any key. This holds a host to the keys that ssh knows for it."""

    _writing = threading.Lock()

    def __init__(self, settings: Settings) -> None:
        host, port = settings["hostname"][0], settings["port"][0]
        self.paramiko_name = host if port == "22" else f"[{host}]:{port}"
        self.name = settings.get("hostkeyalias", [self.paramiko_name])[0]
        self.trusts_new = trusts_new_keys(settings)
        files = f"{settings['userknownhostsfile'][0]} {settings['globalknownhostsfile'][0]}"
        self.files = [Path(name).expanduser() for name in files.split()]
        self.lines = [line for path in self.files if path.is_file() for line in self._find(path)]

    def _find(self, path: Path) -> list[str]:
        argv = ["ssh-keygen", "-F", self.name, "-f", str(path)]
        found = subprocess.run(argv, capture_output=True, text=True).stdout
        return [line for line in found.splitlines() if not line.startswith("#")]

    def install(self, client: paramiko.SSHClient) -> None:
        client.set_missing_host_key_policy(self)
        for line in self.lines:
            try:
                entry = None if line.startswith("@") else HostKeyEntry.from_line(line)
            except InvalidHostKey:
                raise Refused("its line in known_hosts is malformed") from None
            if entry and entry.key and not self._revoked(entry.key):
                client.get_host_keys().add(self.paramiko_name, entry.key.get_name(), entry.key)

    def _revoked(self, key: paramiko.PKey) -> bool:
        return any(line.startswith("@revoked") and key.get_base64() in line for line in self.lines)

    def missing_host_key(
        self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey
    ) -> None:
        if self._revoked(key):
            raise Refused(CHANGED_KEY)
        if not self.trusts_new:
            raise Refused(UNKNOWN_KEY)
        with self._writing, self.files[0].open("a") as known:
            known.write(f"{self.name} {key.get_name()} {key.get_base64()}\n")


class ChannelPipe:
    def __init__(self, connection: Any, command: str) -> None:
        self._connection = connection
        self._channel = connection.transport.open_session()
        self._channel.exec_command(command)
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen(self, take: Take) -> None:
        threading.Thread(target=self._read, args=(take,), daemon=True).start()
        threading.Thread(target=self._write, daemon=True).start()

    def write(self, data: bytes) -> None:
        self._outbox.put(data)

    def end_input(self) -> None:
        self._outbox.put(b"")

    def complaint(self) -> str:
        self._channel.status_event.wait(1)
        said = self._channel.recv_stderr(8000) if self._channel.recv_stderr_ready() else b""
        return said.decode(errors="replace")

    def close(self) -> None:
        self.end_input()
        hang_up(self._connection)

    def _read(self, take: Take) -> None:
        with contextlib.suppress(*BROKEN):
            while piece := self._channel.recv(1 << 16):
                take(piece)
        take(b"")

    def _write(self) -> None:
        with contextlib.suppress(*BROKEN):
            while data := self._outbox.get():
                self._channel.sendall(data)
            self._channel.shutdown_write()


def log_in(connection: Any) -> None:
    try:
        connection.open()
    except (Refused, *BROKEN) as error:
        hang_up(connection)
        changed = isinstance(error, paramiko.BadHostKeyException)
        raise Refused(CHANGED_KEY if changed else str(error) or "the connection closed") from None


def hang_up(connection: Any) -> None:
    while isinstance(connection, fabric.Connection):
        connection.client.close()
        connection = connection.gateway


class Fabric:
    def __init__(self, config: SshConfig, connect_s: float, password: str | None) -> None:
        self.config, self.connect_s, self.password = config, connect_s, password

    def __call__(self, host: str, command: str) -> Pipe:
        connection = self.connection(host)
        log_in(connection)
        try:
            return ChannelPipe(connection, command)
        except BROKEN as error:
            hang_up(connection)
            raise Refused(str(error) or "the connection closed") from None

    def connection(self, host: str, gateway: Any = None, depth: int = 0) -> Any:
        if depth > 8:
            raise Refused("the jump hosts lead round in a loop")
        settings = self.config.lookup(host)
        name, port, user = (settings[key][0] for key in ("hostname", "port", "user"))
        if gateway is None and "proxyjump" in settings:
            for jump in settings["proxyjump"][0].split(","):
                gateway = self.connection(
                    jump if "://" in jump else f"ssh://{jump}", gateway, depth + 1
                )
        elif gateway is None and "proxycommand" in settings:
            gateway = settings["proxycommand"][0]
            for token, value in {"%h": name, "%p": port, "%r": user, "%n": host}.items():
                gateway = gateway.replace(token, value)
        keys = [os.path.expanduser(path) for path in settings.get("identityfile", [])]
        # ssh has already read the SSH configuration, and no fabric.yaml should have a say.
        # A connection writes to its own, so threads cannot share one.
        blank = fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True)
        connection = fabric.Connection(
            name,
            user=user,
            port=int(port),
            config=blank,
            gateway=gateway,
            connect_timeout=self.connect_s,
            connect_kwargs={
                "password": self.password,
                "key_filename": [path for path in keys if os.path.isfile(path)],
                "look_for_keys": False,
                "banner_timeout": self.connect_s,
                "auth_timeout": self.connect_s,
            },
        )
        KnownHosts(settings).install(connection.client)
        return connection
