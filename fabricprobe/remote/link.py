"""One host's connection: its login, and the messages to and from its runner."""

import json
import queue
import shlex
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any

import msgspec

from fabricprobe.inventory.cluster import Tools
from fabricprobe.inventory.profile import Deadlines
from fabricprobe.remote.logins import Logins
from fabricprobe.remote.pipes import Pipe, Refused, Transport, one_line

Message = dict[str, Any]
RUNNER = Path(__file__).with_name("runner.py").read_bytes()
MARK = b"@fabricprobe "
MAX_LINE_BYTES = 100_000_000  # above the runner's largest message, with every byte escaped
TICK_S = 0.5


def runner_command(tools: Tools) -> str:
    """Quoted so that sh, csh and fish all read it alike."""
    start = f"import sys;exec(sys.stdin.buffer.read({len(RUNNER)}))"
    argv = [*tools.python, "-I", "-S", "-c", start]
    if tools.setup:
        # A login shell, where `module` is defined. The set-up must not eat the runner's source.
        lines = "; ".join(line for line in tools.setup.splitlines() if line.strip())
        argv = ["bash", "-lc", f'{{ {lines}; }} </dev/null >&2 && exec "$@"', "setup", *argv]
    return shlex.join(argv)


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
        self._outbox: deque[Message] = deque()
        self._pipe: Pipe | None = None
        self._unread, self._writing = bytearray(), threading.Lock()
        self.settled = threading.Event()  # the runner has said hello, or never will
        self.ended = threading.Event()
        self._opened_at: float | None = None
        self._leaving = self._deaf = self._spoke = False
        self._silent_s = 0.0
        self.send(kind="setup", path=tools.path, patience_s=3 * deadlines.silence_s)
        login = (transport, runner_command(tools))
        threading.Thread(target=self._log_in, args=login, daemon=True).start()

    def send(self, **message: Any) -> None:
        """It goes with the next `flush`."""
        self._outbox.append(message)

    def flush(self) -> None:
        with self._writing:
            # Until the runner starts, Python's own buffer would swallow what follows it.
            if self._pipe and self.settled.is_set() and self._outbox:
                batch = [self._outbox.popleft() for _ in range(len(self._outbox))]
                self._pipe.write("".join(json.dumps(one) + "\n" for one in batch).encode())

    def beat(self) -> None:
        if self.settled.is_set() and not self.lost:
            self.send(kind="beat")
            self.flush()

    def overdue(self, waited_s: float) -> str:
        """Why the host should be given up, now that we have waited so much longer.

        Only waiting counts as its silence: while we compute, its words may lie unread.
        """
        if not self.settled.is_set():
            # While others still get in, it may only be waiting for our own processors.
            since = max(self._opened_at or time.monotonic(), self._logins.last_at)
            limit = self._deadlines.connect_s
            late = time.monotonic() - since > limit + TICK_S
            return f"no login within {limit:g} s" if late else ""
        self._silent_s = 0 if self._spoke else self._silent_s + waited_s
        self._spoke = False
        limit = self._deadlines.silence_s
        return f"it stopped answering for {limit:g} s" if self._silent_s > limit else ""

    def end_input(self) -> None:
        """The runner then kills what it started, and exits."""
        self._leaving = True
        if self._pipe:
            self._pipe.end_input()

    def close(self) -> None:
        self.lost, self._leaving = self.lost or "the run ended", True
        self.settled.set()
        if self._pipe:
            self._pipe.close()

    def _log_in(self, transport: Transport, command: str) -> None:
        try:
            with self._logins.gate(self.host):
                with self._logins.starting:
                    self._open(transport, command)
                    self.settled.wait(self._logins.head_start_s)
                self.settled.wait()
        except Exception as error:  # whatever a transport raises costs one host, not the run
            self._end(str(error) or type(error).__name__)

    def _open(self, transport: Transport, command: str) -> None:
        if self.lost:
            raise Refused(self.lost)
        if not getattr(transport, "own_deadline", False):  # as srun has, for its start
            self._opened_at = time.monotonic()
        pipe = self._pipe = transport(self.host, command)
        self._opened_at = self._opened_at or time.monotonic()
        pipe.listen(self._take)
        pipe.write(RUNNER)
        if self.lost:
            pipe.close()

    def _take(self, piece: bytes) -> None:
        if self._deaf:
            return
        try:
            if piece:
                self._read(piece)
            else:  # a line that a dropped connection has cut is left unread
                self._hang_up()
        except Exception as error:  # this thread serves every host
            self._deaf = True
            self._end(f"its connection could not be read: {error}")

    def _read(self, piece: bytes) -> None:
        self._unread += piece
        if len(self._unread) > MAX_LINE_BYTES:
            self._unread.clear()
        elif b"\n" in piece:
            *lines, self._unread = self._unread.split(b"\n")
            for line in lines:
                if line.startswith(MARK):
                    self._hear(msgspec.json.decode(line[len(MARK) :]))

    def _hear(self, message: Message) -> None:
        self._spoke = True
        if message["kind"] == "hello":
            self._logins.last_at = time.monotonic()
            self.settled.set()
            self.flush()
        elif message["kind"] != "beat":
            self._inbox.put((self.host, message))

    def _hang_up(self) -> None:
        self._deaf = True
        if self._leaving or not (pipe := self._pipe):
            self.ended.set()
        else:  # the complaint may take a second to come
            explain = threading.Thread(target=lambda: self._end(one_line(pipe.complaint())))
            explain.start()

    def _end(self, reason: str) -> None:
        self._inbox.put((self.host, {"kind": "lost", "reason": reason}))
        self.settled.set()
        self.ended.set()
