"""The raw outputs of a run: one line of JSON for each command, written as it arrives."""

import contextlib
import gzip
import json
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec

from fabricprobe.model.steps import PORT, Output, Step

MOST_WAITING = 5000  # lines; past this the run waits for the disk
PAUSE_S = 0.02  # between flushes, as waking the thread costs more than a line does


class Journal:
    """A thread compresses and flushes whatever arrived meanwhile, so a burst costs one flush.

    A disk that fills or turns read-only ends the journal, and not the run.
    """

    def __init__(self, path: Path) -> None:
        self.trouble = ""
        self._path, self._started = path, time.monotonic()
        self._waiting: deque[bytes] = deque()
        self._writer, self._closing = ThreadPoolExecutor(1), threading.Event()
        self._due = False
        self._file: gzip.GzipFile | None = None
        try:
            self._file = gzip.GzipFile(path, "wb", compresslevel=1)
        except OSError as error:
            self._give_up(error)

    def add(self, title: str, number: int, output: Output) -> None:
        """`number` counts the visits, since several can have one title."""
        if not self._file:
            return
        step = output.step
        entry = _command({"visit": title}, step, output.port)
        if step.server:
            entry["server"] = _command({}, step.server, output.port)
        entry["number"], entry["at_s"] = number, round(time.monotonic() - self._started, 3)
        entry["ending"], entry["status"] = output.ending, output.status
        entry["stdout"], entry["stderr"] = output.stdout, output.stderr
        self._waiting.append(_line(entry))
        if not self._due:
            self._due = True
            self._last = self._writer.submit(self._write)
        elif len(self._waiting) > MOST_WAITING:
            self._last.result()

    def close(self) -> None:
        self._closing.set()
        self._writer.shutdown()
        self._close_file()

    def _write(self) -> None:
        self._due = False  # first, so that no line is left waiting
        lines = [self._waiting.popleft() for _ in range(len(self._waiting))]
        try:
            if self._file:
                self._file.write(b"\n".join([*lines, b""]))
                self._file.flush()  # readable up to here even if we are killed
        except OSError as error:
            self._give_up(error)
        self._closing.wait(PAUSE_S)

    def _close_file(self) -> None:
        file, self._file = self._file, None
        with contextlib.suppress(OSError):  # every line has been flushed
            if file:
                file.close()

    def _give_up(self, error: OSError) -> None:
        self.trouble = f"some raw outputs: cannot write {self._path}: {error.strerror}"
        self._close_file()


def _line(entry: dict[str, Any]) -> bytes:
    try:
        return msgspec.json.encode(entry)
    except ValueError:  # a lone surrogate, from a path that is not UTF-8
        return json.dumps(entry).encode()


def _command(entry: dict[str, Any], step: Step, port: int | None) -> dict[str, Any]:
    argv = step.argv if port is None else [str(port) if w == PORT else w for w in step.argv]
    entry["host"], entry["tool"], entry["argv"] = step.host, step.tool, argv
    if step.cpus:
        entry["cpus"] = step.cpus
    return entry
