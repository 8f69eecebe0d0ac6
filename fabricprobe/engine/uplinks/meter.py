"""What each hop between switches carried, by the byte counters at either of its ends."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from fabricprobe.engine.switches import Carried
from fabricprobe.model.topology import End, Hop

GROSS = 1.1  # the most that headers and acknowledgements add to a payload
REREADS = 3


class Load(NamedTuple):
    gigabits: float
    seconds: float

    @property
    def gbps(self) -> float:
        return self.gigabits / self.seconds


class Meter:
    def __init__(self, read: Callable[[Collection[str]], dict[End, Carried]]) -> None:
        self._read = read
        self._last: dict[End, Carried] = {}
        self._fresh: set[str] = set()  # the switches read since our last traffic

    def start(self, switches: Iterable[str]) -> None:
        if stale := set(switches) - self._fresh:
            self._take(stale)

    def restart(self, switches: Iterable[str]) -> None:
        """After traffic of ours that it did not watch."""
        self._fresh = set()
        self.start(switches)

    def stop(
        self, hops: Collection[Hop], caught_up: Callable[[dict[Hop, Load]], bool] = lambda _: True
    ) -> dict[Hop, Load]:
        """Since `start`. A hop whose counters were unreadable or reset is left out."""
        before, switches = self._last, {end.node for hop in hops for end in hop} & self._fresh
        self._last, self._fresh = {}, set()
        loads: dict[Hop, Load] = {}
        for _ in range(1 + REREADS if switches else 0):
            self._take(switches)
            if caught_up(loads := self._since(before, hops)):
                break
        return loads

    def _since(self, before: dict[End, Carried], hops: Iterable[Hop]) -> dict[Hop, Load]:
        loads = {}
        for hop in hops:
            for end in hop:
                if (old := before.get(end)) and (new := self._last.get(end)):
                    moved = (
                        new.sent - old.sent if end == hop.sender else new.received - old.received
                    )
                    if moved >= 0:
                        loads[hop] = Load(moved * 8e-9, max(new.clock_s - old.clock_s, 1e-3))
                        break
        return loads

    def _take(self, switches: set[str]) -> None:
        self._last |= self._read(switches)
        self._fresh |= switches
