"""What the readings on one rail have proven so far, and what they hold against each port."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from fabricprobe.model.traffic import BANDWIDTH_TOOLS, DIRECTIONS, Direction, Flow, Port, Reading
from fabricprobe.rules.traffic import Bar

End = tuple[Port, Direction]


class Ledger:
    def __init__(self, readings: Iterable[Reading], bar: Bar) -> None:
        self.bar = bar
        self.proven: set[tuple[Port, Direction, str]] = set()
        self.measured: set[tuple[Port, str]] = set()
        self.met: Counter[tuple[Port, Port]] = Counter()
        self.met_beyond: Counter[tuple[Port, str | None]] = Counter()  # under each other leaf
        self.retests: Counter[Port] = Counter()
        self.errors: dict[Port, list[Reading]] = defaultdict(list)
        self.loopbacks: dict[Port, list[Reading]] = defaultdict(list)
        self.passed: set[Flow] = set()
        self.tried: set[Flow] = set()
        # For each port, those it has had a good flow with.
        self.friends: dict[Port, list[Port]] = defaultdict(list)
        self.bad: list[Reading] = []
        for reading in readings:
            self._enter(reading)
        self.working = {flow.tool for flow in self.passed}
        # A flow that has passed once is closed: a fault that comes and goes needs a longer test.
        self.open: dict[Flow, list[Reading]] = defaultdict(list)
        for reading in self.bad:
            if reading.flow not in self.passed:
                self.open[reading.flow].append(reading)

    def _enter(self, reading: Reading) -> None:
        flow = reading.flow
        if flow.loopback:
            self.loopbacks[flow.source].append(reading)
            return
        self.met[flow.source, flow.target] += 1
        if flow.source.switch != flow.target.switch:
            self.met_beyond[flow.source, flow.target.switch] += 1
            self.met_beyond[flow.target, flow.source.switch] += 1
        self.tried.add(flow)
        good = self.bar.passes(reading)
        if good:
            self.passed.add(flow)
            self.friends[flow.source].append(flow.target)
            self.friends[flow.target].append(flow.source)
        elif not reading.error:
            self.bad.append(reading)
        for port, direction in flow.ends:
            if reading.retest:
                self.retests[port] += 1
            if reading.error:
                self.errors[port].append(reading)
                continue
            self.measured.add((port, flow.tool))
            if good and flow.tool not in BANDWIDTH_TOOLS:  # its replies came back the other way
                self.proven.update((port, either, flow.tool) for either in DIRECTIONS)
            elif good and flow.gbps >= port.gbps:
                self.proven.add((port, direction, flow.tool))

    def cleared(self, end: End, tool: str) -> bool:
        return (*end, tool) in self.proven

    def uncleared(self, flow: Flow) -> list[Port]:
        """The flow's ports that have not yet done well in the role that it gave them."""
        return [end[0] for end in flow.ends if not self.cleared(end, flow.tool)]

    def both_cleared(self, flow: Flow) -> bool:
        return not self.uncleared(flow)

    def unproven(self, port: Port, tools: Iterable[str]) -> list[Direction]:
        proven = [way for way in DIRECTIONS for tool in tools if (port, way, tool) in self.proven]
        return [way for way in DIRECTIONS if way not in proven]

    def confirmed(self, readings: list[Reading], besides: int = 0) -> bool:
        """Three bad readings, of which two were free of contention and one of those a retest.

        `besides` is the number of further bad readings that may not count as free of contention.
        """
        counted = [reading for reading in readings if self.bar.counts(reading)]
        return len(readings) + besides >= 3 and len(counted) >= 2 and any(r.retest for r in counted)
