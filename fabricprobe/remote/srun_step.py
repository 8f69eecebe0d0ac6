"""One running srun, and a pipe to each of its tasks. srun_task.py is the other end."""

import base64
import contextlib
import os
import queue
import re
import signal
import subprocess
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from fabricprobe.remote import srun_task
from fabricprobe.remote.pump import Take

GOODBYE_S = 3
GATHER_S_A_TASK = 20e-6  # each write goes to every task, so a large step gets fewer of them
# Its standard error is a pipe that closes when we die. The tasks then end by themselves, but srun
# would go on waiting for a lost node, or for its turn.
GUARD = f'{{ read _ <&2; sleep {GOODBYE_S}; kill 0; }} >/dev/null & exec "$@" 2>&1'
TASK = 'echo "@node $SLURMD_NODENAME"; "$@" 2>&1; echo; echo "@ended"'
SOURCE = Path(srun_task.__file__).read_text(encoding="utf-8")
_LABELLED = re.compile(rb" *(\d+): (.*)")


class Channel:
    """The Pipe to one task, which says nothing until it is given its command."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self.said: deque[str] = deque(maxlen=20)
        self.command = b""
        self._send, self._stream = send, zlib.decompressobj()
        self._take: Take = lambda _: None
        self._closed = False

    def listen(self, take: Take) -> None:
        self._take = take
        if self._closed:
            take(b"")
        self.write(self.command)

    def write(self, data: bytes) -> None:
        if data:
            self._send(data)

    def end_input(self) -> None:
        self._send(b"")

    def complaint(self) -> str:
        return "\n".join(self.said.copy())

    def close(self) -> None:
        self._closed = True
        self.end_input()
        self._take(b"")

    def arrive(self, encoded: bytes) -> None:
        try:
            if data := self._stream.decompress(base64.b64decode(encoded, validate=True)):
                self._take(data)
        except (ValueError, zlib.error):
            self.said.append("srun garbled its output")
            self.close()


class SrunStep:
    def __init__(
        self, srun: Sequence[str], python: Sequence[str], tasks: int, env: Mapping[str, str]
    ) -> None:
        self.channels: dict[str, Channel] = {}  # by node, as each task starts
        self.said: deque[str] = deque(maxlen=max(tasks, 20))  # by srun itself
        self.ended = False
        self._tasks, self._changed = tasks, threading.Condition()
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        task = ("sh", "-c", TASK, "task", *python, "-I", "-S", "-c", SOURCE)
        lifeline, self._lifeline = os.pipe()
        self._process = subprocess.Popen(
            ["sh", "-c", GUARD, "srun", *srun, "--label", "--input=all", *task],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=lifeline,
            env=env,
            start_new_session=True,  # so that Ctrl-C reaches us alone
        )
        os.close(lifeline)
        for work in (self._read, self._write):
            threading.Thread(target=work, daemon=True).start()

    def started(self, patience_s: float) -> bool:
        """Waits for every task, for as long as new ones keep coming. srun sends none of them any
        input until all have started."""
        with self._changed:
            while len(self.channels) < self._tasks and not self.ended:
                if not self._changed.wait(patience_s):
                    break
            return len(self.channels) == self._tasks

    def close(self, wait: bool = True) -> None:
        self._outbox.put(None)
        with self._changed:
            self._changed.wait_for(lambda: self.ended, GOODBYE_S if wait else 0)
        os.killpg(self._process.pid, signal.SIGTERM)  # unreaped, so the group is still ours
        os.close(self._lifeline)
        try:
            self._process.wait(GOODBYE_S)
        except subprocess.TimeoutExpired:  # it waits to hear from a lost node
            self._process.kill()
            self._process.wait()

    def _channel(self, task: int) -> Channel:
        return Channel(lambda data: self._outbox.put(srun_task.HEADER.pack(task, len(data)) + data))

    def _read(self) -> None:
        assert self._process.stdout
        by_task: dict[int, Channel] = {}
        for line in self._process.stdout:
            labelled = _LABELLED.match(line)
            task, text = (int(labelled[1]), labelled[2]) if labelled else (-1, line.strip())
            channel = by_task.get(task)
            if labelled and not channel and text.startswith(b"@node "):
                with self._changed:
                    node = text[6:].decode(errors="replace")
                    by_task[task] = self.channels[node] = self._channel(task)
                    self._changed.notify_all()
            elif channel and text.startswith(srun_task.MARK):
                channel.arrive(text[len(srun_task.MARK) :])
            elif channel and text == b"@ended":
                by_task.pop(task).close()
            elif text:
                (channel or self).said.append(text.decode(errors="replace"))
        for channel in by_task.values():
            channel.said.append(self.said[-1] if self.said else "srun ended")
            channel.close()
        with self._changed:
            self.ended = True
            self._changed.notify_all()

    def _write(self) -> None:
        assert self._process.stdin
        stream = zlib.compressobj(6)
        with contextlib.suppress(OSError), self._process.stdin as pipe:
            while (frame := self._outbox.get()) is not None:
                pipe.write(stream.compress(frame))
                if self._outbox.empty():
                    pipe.write(stream.flush(zlib.Z_SYNC_FLUSH))
                    pipe.flush()
                    time.sleep(GATHER_S_A_TASK * self._tasks)
