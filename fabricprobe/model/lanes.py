"""Lets one piece of work go on while another waits for the cluster.

Only one runs at a time, and it is left only where a cluster waits, so no data needs a lock.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from greenlet import getcurrent, greenlet


class _Lane(greenlet):
    pass


def together(*works: Callable[[], object]) -> None:
    """Runs them all to their ends, and then raises the first error. An interrupt ends all."""
    lanes = [_Lane(work) for work in works]
    errors = []
    try:
        while lanes:
            for lane in lanes:
                try:
                    lane.switch()
                except Exception as error:
                    errors.append(error)
            if lanes := [lane for lane in lanes if not lane.dead]:
                give_way()
    finally:
        for lane in lanes:
            lane.throw()
    if errors:
        raise errors[0]


def give_way() -> None:
    """Returns when each other lane has run until it waits too."""
    if isinstance(lane := getcurrent(), _Lane) and lane.parent:
        lane.parent.switch()


class Turns:
    """Lets lanes through one at a time, in the order in which they came."""

    def __init__(self) -> None:
        self._queue: list[greenlet] = []

    @contextmanager
    def take(self) -> Iterator[None]:
        self._queue.append(lane := getcurrent())
        try:
            while self._queue[0] is not lane:
                give_way()
            yield
        finally:
            self._queue.remove(lane)
