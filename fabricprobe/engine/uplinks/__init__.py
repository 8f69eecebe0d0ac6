"""Loads every uplink that the tested ports can reach, in the rounds that also retest ports."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby

from fabricprobe.diagnosis.uplinks import explain_doubts, explain_uplinks
from fabricprobe.engine.uplinks.meter import Meter
from fabricprobe.engine.uplinks.spread import SpreadTest
from fabricprobe.engine.uplinks.static import StaticTest
from fabricprobe.inventory.hosts import fold
from fabricprobe.inventory.profile import Profile
from fabricprobe.model.result import Check, UplinkRow
from fabricprobe.model.topology import End, Hop, Topology
from fabricprobe.model.traffic import BANDWIDTH_TOOLS, Flow, Port, Rail, Reading
from fabricprobe.planning.rounds import Admits, Round, any_port
from fabricprobe.planning.routes import Group, Routes
from fabricprobe.planning.uplinks import Filler

UNKNOWN = "switch uplinks: only those that the flows happened to cross were loaded"
IN_USE = "other traffic is on some, and --shared-uplinks would load them"


class Uplinks:
    def __init__(
        self,
        topology: Topology,
        rails: Sequence[Rail],
        profile: Profile,
        meter: Meter,
        share_with_jobs: bool = False,
    ) -> None:
        """The meter has run since the switches were first read, while we sent next to nothing."""
        self.profile, self.meter, self._share = profile, meter, share_with_jobs
        self.routes = routes = Routes(topology, rails)
        hops = [hop for plane in routes.planes for hop in routes.hops(plane)]
        loads = meter.stop(hops)
        self.unread = {hop for hop in hops if hop not in loads}
        idle = profile.limits.idle_share
        used = {h for h, load in loads.items() if load.gbps > idle * routes.gbps(h)}
        self.busy = set() if share_with_jobs else used | self.unread  # what cannot be seen may be
        self.tests: dict[Group, StaticTest | SpreadTest] = {
            plane: (StaticTest if routes.has_tables(plane) else SpreadTest)(
                routes, plane, profile, self.busy
            )
            for plane in routes.planes
        }
        self._watched: list[Hop] = []
        self._flows: set[Flow] = set()

    def covers(self, rail: Rail) -> bool:
        """Whether the ways between the rail's leaves are tested here, so no ring need cross."""
        planes = {self.routes.plane_of(port) for port in rail.ports}
        return len(planes) == 1 and None not in planes

    def apart(self, rails: Iterable[Rail]) -> list[Rail]:
        """A leaf whose uplinks carry other traffic is a rail of its own, which no flow leaves."""
        shared = {
            g
            for plane in self.tests
            for g in plane.walk()
            if g.carries_any(self.busy - self.unread)
        }

        def island(port: Port) -> str:
            leaf = self.routes.leaf_of.get(port, "")
            return leaf if shared.intersection(self.routes.lineage.get(leaf, ())) else ""

        return [
            Rail(f"{rail.name} under {leaf}" if leaf else rail.name, tuple(ports))
            for rail in rails
            for leaf, ports in groupby(sorted(rail.ports, key=island), key=island)
        ]

    def between(self, flow: Flow) -> set[End]:
        """The uplinks that may have carried the flow, by their lower ends."""
        routes, plane = self.routes, self.routes.plane_of(flow.source)
        if plane not in self.tests or plane is not routes.plane_of(flow.target):
            return set()
        test = self.tests[plane]
        if isinstance(test, StaticTest) and test.followed and flow.tool in BANDWIDTH_TOOLS:
            path = routes.path(routes.leaf_of[flow.source], flow.target) or ()
            path += routes.way_back(flow)
            return set(map(routes.lower_end, path))
        ups, downs = routes.crossed(flow.source, flow.target)
        return {hop.sender for group in ups + downs for hop in group.up}

    def others_gbps(self) -> dict[End, float]:
        """What each uplink carries now that we send nothing, by its lower end.

        The lesser of two looks, since a counter that lags gives our own last bytes in one.
        """
        hops = [hop for plane in self.tests for hop in self.routes.hops(plane)]
        self.meter.restart(end.node for hop in hops for end in hop)
        first, second = self.meter.stop(hops), self.meter.stop(hops)
        gbps: dict[End, float] = defaultdict(float)
        for hop in first.keys() & second.keys():
            lower = self.routes.lower_end(hop)
            gbps[lower] = max(gbps[lower], min(first[hop].gbps, second[hop].gbps))
        return gbps

    def fill(self, planned: Round, sound: Collection[Port], admits: Admits) -> None:
        first = len(planned.flows)
        filler = Filler(planned, self.routes, sound, admits)
        self._watched = [hop for test in self.tests.values() for hop in test.fill(filler)]
        self._flows = set(planned.flows[first:])
        if self._watched:
            self.meter.start(end.node for hop in self._watched for end in hop)

    def load_again(self, planned: Round, sound: Collection[Port], ends: Collection[End]) -> None:
        """Adds flows across the uplinks at these ends, only to make their counters move."""
        filler = Filler(planned, self.routes, sound, any_port)
        busy = set() if self._share else self.busy
        for plane, test in self.tests.items():
            hops = [hop for hop in self.routes.hops(plane) if hop.sender in ends]
            if isinstance(test, StaticTest) and test.followed:
                for hop in hops:
                    filler.through(hop, plane, lambda path, _: 0 if busy.isdisjoint(path) else None)
            elif hops:
                filler.rings(plane.walk(), 0, [g for g in plane.walk() if g.carries_any(busy)])

    def owns(self, flow: Flow) -> bool:
        return flow in self._flows

    def record(self, readings: Iterable[Reading]) -> None:
        """Called after every round, with the readings of the flows that `fill` added."""
        by_flow = {reading.flow: reading for reading in readings}
        loads = self.meter.stop(
            self._watched, lambda seen: all(t.counted(by_flow, seen) for t in self.tests.values())
        )
        for plane, test in self.tests.items() if self._flows else ():
            test.record(by_flow, loads)
            self.busy |= test.busy
            if isinstance(test, StaticTest) and test.followed is False:
                self.tests[plane] = SpreadTest(self.routes, plane, self.profile, self.busy)
        self._watched, self._flows = [], set()

    def dead_flows(self) -> list[Flow]:
        """One for each convicted hop that carried nothing."""
        ledgers = (test.ledger for test in self.tests.values())
        last = (x.against[hop][-1] for x in ledgers for hop in x.against if x.convicted(hop))
        return [strike.flow for strike in last if strike.flow and strike.symptom == "dead"]

    def excuse(self, bad_ports: Collection[Port]) -> None:
        """A flow says nothing of its uplinks if one of its ports was found bad afterwards."""
        for test in self.tests.values():
            test.ledger.withdraw(bad_ports)

    def explain(
        self, check: Check, unfinished: str, small_messages: Mapping[Flow, Reading]
    ) -> None:
        """`unfinished` says why the rounds were cut off, if they were."""
        topology, tier = self.routes.topology, self.routes.tier
        for test in self.tests.values():
            check.findings += explain_uplinks(test.ledger, topology, tier, small_messages)
            explain_doubts(test.ledger, self.busy, unfinished, check)
            if isinstance(test, SpreadTest):
                for end in (end for hop in test.unexplained for end in hop if end.node):
                    check.skip(
                        end.node, None, "some flows across its uplinks fail, and no hop stands out"
                    )
                if test.unrouted:
                    check.left_out.append("traffic between Ethernet rails, which are not routed")
        if switches := {hop.sender.node for hop in self.unread}:
            check.skip(
                fold(switches),
                None,
                "its byte counters could not be read, so its uplinks were not tested",
            )
        rows = self.rows()
        why = (
            IN_USE
            if self.busy - self.unread
            else unfinished or "no flow between sound ports takes them"
        )
        notes = {
            f"load ({why})": [row for row in rows if not row.loaded],
            "a test at full rate (they got less load)": [
                r for r in rows if r.loaded and not r.at_rate
            ],
        }
        for what, some in notes.items():
            if some:
                note = (
                    f"on {len(some):,} of the uplinks of {fold(row.node for row in some)}, {what}"
                )
                check.leave_out(note, "uplinks" in self.profile.require)

    def rows(self) -> tuple[UplinkRow, ...]:
        return tuple(
            UplinkRow(
                *hop.sender,
                *hop.receiver,
                self.routes.gbps(hop),
                "static" if isinstance(test, StaticTest) else "spread",
                hop in test.loaded,
                hop.reverse in test.loaded,
                {hop, hop.reverse} <= test.ledger.proven,
            )
            for plane, test in self.tests.items()
            for group in plane.walk()
            for hop in group.up
        )
