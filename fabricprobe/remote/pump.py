"""One thread for the pipes of all hosts. With threads for each, a thousand hosts would spend
seconds of every round on handing Python's lock about, and their flows would not start together."""

import os
import selectors
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import IO

Take = Callable[[bytes], None]  # is given each piece that arrives, and then an empty one
_STARTING = threading.Lock()  # logins come together, and `cache` would let each start a thread


class Pumped:
    """Both ends of a child process. No call waits, and any thread may make it."""

    def __init__(self, into: IO[bytes], out_of: IO[bytes]) -> None:
        self._input, self._output = into, out_of
        with _STARTING:
            self._selector = _selector()
        self._unsent, self._lock = bytearray(), threading.RLock()
        self._watched: set[IO[bytes]] = set()
        for file in (into, out_of):
            os.set_blocking(file.fileno(), False)

    def listen(self, take: Take) -> None:
        self.take = take
        self._watch(self._output, selectors.EVENT_READ)

    def write(self, data: bytes) -> None:
        with self._lock:
            if self._input.closed:
                return
            self._unsent += data
            try:
                del self._unsent[: os.write(self._input.fileno(), self._unsent)]
            except BlockingIOError:
                pass
            except BrokenPipeError:  # the reader will say why
                self._unsent.clear()
            self._watch(self._input, selectors.EVENT_WRITE if self._unsent else 0)

    def end_input(self) -> None:
        self._shut(self._input)

    def read(self) -> bytes:
        if not (piece := os.read(self._output.fileno(), 1 << 16)):
            self._shut(self._output)
        return piece

    def _shut(self, file: IO[bytes]) -> None:
        with self._lock:
            self._watch(file, 0)
            file.close()

    def _watch(self, file: IO[bytes], events: int) -> None:
        if events and file not in self._watched:
            self._watched.add(file)
            self._selector.register(file, events, self)
        elif not events and file in self._watched:
            self._watched.remove(file)
            self._selector.unregister(file)


@cache
def _selector() -> selectors.BaseSelector:
    selector = selectors.DefaultSelector()
    threading.Thread(target=_pump, args=(selector,), daemon=True).start()
    return selector


def _pump(selector: selectors.BaseSelector) -> None:
    while True:
        pieces = []
        for key, _ in selector.select():
            if key.events == selectors.EVENT_WRITE:
                key.data.write(b"")
                continue
            with suppress(BlockingIOError):  # the event was of a closed file with the same number
                pieces.append((key.data, key.data.read()))
        for pipe, piece in pieces:  # only now, or the thread that waits for them wakes for each
            pipe.take(piece)
