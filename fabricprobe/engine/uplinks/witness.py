"""One leaf sends a single flow, and its byte counter shows whether traffic keeps to the tables."""

from collections.abc import Mapping

from fabricprobe.engine.uplinks.meter import Load
from fabricprobe.model.topology import Hop
from fabricprobe.model.traffic import Reading
from fabricprobe.planning.routes import Group, Path, Routes

FOLLOWED = 0.7  # of a flow, on the hop that the tables name; two adaptive uplinks would get half
MOST_WITNESSES = 6


class Witnesses:
    def __init__(self, routes: Routes, plane: Group, seconds: int) -> None:
        self.followed: bool | None = None
        self._seconds = seconds
        self._choices = {leaf: len(routes.group_of[leaf].up) for leaf in plane.leaves}
        self._untried = [hop for leaf in plane.leaves for hop in routes.group_of[leaf].up]
        self._left = min(MOST_WITNESSES, len(self._untried))
        self._lost: list[set[str]] = []  # the switches that each should have crossed

    def hops(self) -> list[Hop]:
        """Where the next could leave its leaf, best first. A lone uplink shows nothing."""

        def rank(hop: Hop) -> tuple[bool, int, int]:
            choices = self._choices[hop.sender.node]
            return choices == 1, self.mishaps((hop,)), -choices

        return sorted(self._untried, key=rank) if self._left else []

    def sent(self, hop: Hop) -> None:
        self._untried.remove(hop)
        self._left -= 1

    def hear(self, seen: Reading, path: Path, loads: Mapping[Hop, Load]) -> None:
        if seen.value:
            load = loads.get(path[0])
            self.followed = bool(load and load.gigabits >= FOLLOWED * seen.value * self._seconds)
        elif seen.failure:
            self._lost.append(_switches(path))
            if not self._left:
                self.followed = False  # with no flow to go by, whole leaves can still be judged

    def mishaps(self, path: Path) -> int:
        """The next keeps away from the switches of those that were lost."""
        return sum(len(_switches(path) & lost) for lost in self._lost)


def _switches(path: Path) -> set[str]:
    return {end.node for hop in path for end in hop}
