"""One host's connection: two threads that carry messages to and from its runner."""

import contextlib
import json
import queue
import shlex
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fabricprobe.inventory.cluster import Tools
from fabricprobe.inventory.profile import Deadlines
from fabricprobe.remote.pipes import Pipe, Transport, one_line

Message = dict[str, Any]
RUNNER = Path(__file__).with_name("runner.py").read_bytes()
MARK = b"@fabricprobe "
MAX_LINE_BYTES = 100_000_000  # above the runner's largest message, with every byte escaped
BEAT_S = 0.5


def runner_command(tools: Tools) -> str:
    """Quoted so that sh, csh and fish all read it alike."""
    start = f"import sys;exec(sys.stdin.buffer.read({len(RUNNER)}))"
    argv = [*tools.python, "-I", "-S", "-c", start]
    if tools.setup:
        # A login shell, where `module` is defined. The set-up must not eat the runner's source.
        lines = "; ".join(line for line in tools.setup.splitlines() if line.strip())
        argv = ["bash", "-lc", f'{{ {lines}; }} </dev/null >&2 && exec "$@"', "setup", *argv]
    return shlex.join(argv)


class Logins:
    """Paces logins. By default sshd starts to drop them when ten are under way."""

    def __init__(self, jump_host_of: Callable[[str], str]) -> None:
        self.starting = threading.Semaphore(64)
        self._jump_host_of = jump_host_of
        self._gates: dict[str, threading.Semaphore] = {}

    def gate(self, host: str) -> contextlib.AbstractContextManager[object]:
        with self.starting:
            jump_host = self._jump_host_of(host)
        return (
            self._gates.setdefault(jump_host, threading.Semaphore(8))
            if jump_host
            else contextlib.nullcontext()
        )


class Link:
    def __init__(
        self,
        host: str,
        transport: Transport,
        tools: Tools,
        deadlines: Deadlines,
        inbox: "queue.SimpleQueue[tuple[str, Message]]",
        logins: Logins,
    ) -> None:
        self.host = host
        self.lost = ""
        self._deadlines, self._inbox, self._logins = deadlines, inbox, logins
        self._outbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._pipe: Pipe | None = None
        self._greeted = threading.Event()
        self._heard_at: float | None = None
        self.send(kind="setup", path=tools.path, patience_s=3 * deadlines.silence_s)
        self.reader = threading.Thread(
            target=self._read, args=(transport, runner_command(tools)), daemon=True
        )
        self.reader.start()

    def send(self, **message: Any) -> None:
        self._outbox.put(message)

    def overdue(self) -> str:
        """Why the host should be given up by now, if it should."""
        silent_s = time.monotonic() - (self._heard_at or time.monotonic())
        if not self._greeted.is_set():
            limit = self._deadlines.connect_s
            return f"no login within {limit:g} s" if silent_s > limit + BEAT_S else ""
        limit = self._deadlines.silence_s
        return f"it stopped answering for {limit:g} s" if silent_s > limit else ""

    def end_input(self) -> None:
        """The runner then kills what it started, and exits."""
        self._outbox.put(None)

    def close(self) -> None:
        self.lost = self.lost or "the run ended"
        if self._pipe:
            self._pipe.close()

    def _read(self, transport: Transport, command: str) -> None:
        try:
            with self._logins.gate(self.host):
                with self._logins.starting:
                    self._heard_at = time.monotonic()
                    pipe = self._pipe = transport(self.host, command)
                if self.lost:
                    pipe.close()
                    return
                threading.Thread(target=self._write, args=(pipe,), daemon=True).start()
                messages = self._messages(pipe)
                if next(messages, None):  # the runner's hello
                    self._greeted.set()
            for message in messages:
                if message["kind"] != "beat":
                    self._inbox.put((self.host, message))
            reason = one_line(pipe.complaint())
        except Exception as error:  # whatever a transport raises costs one host, not the run
            reason = str(error) or type(error).__name__
        self._inbox.put((self.host, {"kind": "lost", "reason": reason}))

    def _messages(self, pipe: Pipe) -> Iterator[Message]:
        while line := pipe.read_line(MAX_LINE_BYTES):
            if line.startswith(MARK):
                self._heard_at = time.monotonic()
                yield json.loads(line[len(MARK) :])

    def _write(self, pipe: Pipe) -> None:
        with contextlib.suppress(OSError, EOFError, ValueError):  # the reader reports a broken pipe
            pipe.write(RUNNER)
            # Until the runner starts, Python's own buffer would swallow what follows it.
            while not self._greeted.wait(BEAT_S):
                if self.lost:
                    return
            while True:
                try:
                    message = self._outbox.get(timeout=BEAT_S)
                except queue.Empty:
                    message = {"kind": "beat"}
                if message is None:
                    pipe.end_input()
                    return
                pipe.write(json.dumps(message).encode() + b"\n")
