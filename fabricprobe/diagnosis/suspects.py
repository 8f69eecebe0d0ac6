"""Whom to suspect, and whom to test them against."""

import heapq
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice

from fabricprobe.diagnosis.ledger import Ledger
from fabricprobe.model.traffic import BANDWIDTH_TOOLS, Direction, Flow, Port, Rail

PARTNER_CHOICES = 8
PARTNER_SEARCH = 64
OPPOSITE: dict[Direction, Direction] = {"send": "receive", "receive": "send"}


def fewest_ports(
    charges: Mapping[Port, list[Flow]], ledger: Ledger, tools: Sequence[str]
) -> Iterator[Port]:
    """A greedy cover of the bad flows. Ties go to the port whose partners look best."""

    def sound_partners(port: Port) -> int:
        others = (flow.other_end(port) for flow in charges[port])
        return sum(way not in ledger.unproven(other, tools) for other, way in others)

    ports = list(charges)
    heap = [(-len(charges[port]), -sound_partners(port), index) for index, port in enumerate(ports)]
    heapq.heapify(heap)
    covered: set[Flow] = set()
    while heap:
        score, tie, index = heapq.heappop(heap)
        left = [flow for flow in charges[ports[index]] if flow not in covered]
        if left and len(left) < -score:
            heapq.heappush(heap, (-len(left), tie, index))
        elif left:
            covered.update(left)
            yield ports[index]


class Partners:
    """Best first: under the same leaf or else a new one, not met before, and near in name."""

    def __init__(self, rail: Rail, ledger: Ledger, out: Collection[Port]) -> None:
        self._ports, self._ledger, self._out = rail.ports, ledger, out
        self._position = {port: index for index, port in enumerate(rail.ports)}

    def proven(self, port: Port, way: Direction, tool: str) -> tuple[Port, ...]:
        if tool not in self._ledger.working:
            return ()
        cleared = (
            p for p in self._able(port, tool) if self._ledger.cleared((p, OPPOSITE[way]), tool)
        )
        return self._ranked(port, way, cleared)

    def best(self, port: Port, way: Direction, tool: str) -> tuple[Port, ...]:
        return self.proven(port, way, tool) or self._ranked(port, way, self._able(port, tool))

    def _able(self, port: Port, tool: str) -> Iterator[Port]:
        here = self._position[port]
        for distance in range(1, len(self._ports)):
            for index in (here + distance, here - distance):
                if 0 <= index < len(self._ports):
                    other = self._ports[index]
                    fast_enough = other.gbps >= port.gbps or tool not in BANDWIDTH_TOOLS
                    if fast_enough and other not in self._out:
                        yield other

    def _ranked(self, port: Port, way: Direction, others: Iterator[Port]) -> tuple[Port, ...]:
        def rank(other: Port) -> tuple[bool, int, int]:
            pair = (port, other) if way == "send" else (other, port)
            beyond = self._ledger.met_beyond[port, other.switch]
            return other.switch != port.switch, beyond, self._ledger.met[pair]

        return tuple(sorted(islice(others, PARTNER_SEARCH), key=rank)[:PARTNER_CHOICES])
