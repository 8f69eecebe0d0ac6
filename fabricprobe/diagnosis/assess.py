"""Finds the fewest ports that explain a rail's bad readings, and what must be tried next."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from fabricprobe.diagnosis.ledger import Ledger
from fabricprobe.model.traffic import BANDWIDTH_TOOLS, Direction, Doubt, Flow, Port, Rail, Reading

PARTNER_CHOICES = 8
PARTNER_SEARCH = 64
ERRORS_TO_GIVE_UP = 2
OPPOSITE: dict[Direction, Direction] = {"send": "receive", "receive": "send"}


@dataclass
class Assessment:
    rail: Rail
    ledger: Ledger
    bad_ports: dict[Port, list[Reading]] = field(default_factory=dict)
    bad_pairs: dict[frozenset[Port], list[Reading]] = field(default_factory=dict)
    bad_rail: list[Reading] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    untestable: dict[Port, str] = field(default_factory=dict)

    @property
    def ports_of_faults(self) -> list[Port]:
        """The bad ports, and the ends of the bad paths that were not cleared by other flows."""
        bad = (reading.flow for readings in self.bad_pairs.values() for reading in readings)
        ends = (end for flow in bad for end in flow.ends if not self.ledger.cleared(end, flow.tool))
        return list(dict.fromkeys([*self.bad_ports, *(port for port, _ in ends)]))

    @property
    def blamed(self) -> set[Port]:
        return set(self.rail.ports if self.bad_rail else self.ports_of_faults)


def assess(rail: Rail, ledger: Ledger, tools: Sequence[str], lost: Collection[str]) -> Assessment:
    """`lost` are the hosts that no longer answer."""
    case = _Case(rail, ledger, tools, lost)
    if len(rail.ports) == 1:
        case.weigh_lone_port()
    else:
        case.convict_ports()
        if not case.weigh_whole_rail():
            case.doubt_suspects()
            case.doubt_unproven()
    return case.found


class _Case:
    def __init__(self, rail: Rail, ledger: Ledger, tools: Sequence[str], lost: Collection[str]):
        self.rail, self.ledger, self.tools = rail, ledger, tools
        self.found = Assessment(rail, ledger)
        self.position = {port: index for index, port in enumerate(rail.ports)}
        self.out = {port for port in rail.ports if port.node in lost}
        # For each port, the open flows that it has not been cleared of.
        self.charges: dict[Port, list[Flow]] = defaultdict(list)
        for flow in ledger.open:
            for end in flow.ends:
                if not ledger.cleared(end, flow.tool):
                    self.charges[end[0]].append(flow)

    def weigh_lone_port(self) -> None:
        (port,) = self.rail.ports
        for tool in self.tools:
            runs = [r for r in self.ledger.loopbacks[port] if r.flow.tool == tool]
            bad = [reading for reading in runs if not reading.error]
            if any(map(self.ledger.bar.passes, runs)) or port in self.out:
                continue
            if self.ledger.confirmed(bad):
                self.found.bad_ports[port] = bad
            elif len(runs) - len(bad) > ERRORS_TO_GIVE_UP:
                self.found.untestable[port] = next(r.error for r in runs if r.error)
            else:
                self.doubt_flow(Flow(tool, port, port))
            return

    def convict_ports(self) -> None:
        """Only flows with a proven partner count, so that a healthy partner is never blamed."""
        for port, flows in self.charges.items():
            against_proven = [
                reading
                for flow in flows
                if self.ledger.cleared(flow.ends[flow.source is port], flow.tool)
                for reading in self.ledger.open[flow]
            ]
            others = [
                r for flow in flows for r in self.ledger.open[flow] if r not in against_proven
            ]
            if self.ledger.confirmed(against_proven, besides=len(others)):
                self.found.bad_ports[port] = against_proven + others
        self.out.update(self.found.bad_ports)

    def in_play(self, flow: Flow) -> bool:
        return flow.source not in self.out and flow.target not in self.out

    def weigh_whole_rail(self) -> bool:
        """With no good flow at all there is no proven partner, so other pairs are tried."""
        ports = [port for port in self.rail.ports if port not in self.out]
        for tool in self.tools:
            bad = [r for r in self.ledger.bad if r.flow.tool == tool and self.in_play(r.flow)]
            if (
                tool in self.ledger.working
                or len(ports) < 3
                or len({r.flow for r in bad}) < len(ports)
            ):
                continue
            if self.found.bad_ports:
                return False  # the flows of this tool may all have met a bad port
            if sum(r.retest and self.ledger.bar.counts(r) for r in bad) >= 2:
                self.found.bad_rail = bad
            elif (
                sum(r.retest for port in ports for r in self.ledger.errors[port])
                > 2 * ERRORS_TO_GIVE_UP
            ):
                return False
            else:
                # Next but one, which finds the good pair when every second port is bad.
                turn = sum(reading.retest for reading in bad)
                self.doubt_flow(
                    Flow(tool, ports[turn % len(ports)], ports[(turn + 2) % len(ports)])
                )
            return True
        return False

    def doubt_suspects(self) -> None:
        unexplained = {flow: None for flow in self.ledger.open if self.in_play(flow)}
        charges = {port: list(filter(self.in_play, flows)) for port, flows in self.charges.items()}
        for port in sorted(charges, key=lambda port: -len(charges[port])):
            flows = charges[port]
            if any(flow in unexplained for flow in flows) and self.doubt_port(port, flows):
                for flow in flows:
                    unexplained.pop(flow, None)
        pairs = defaultdict(list)
        for flow in unexplained:
            pairs[frozenset((flow.source, flow.target))].append(flow)
        for pair, flows in pairs.items():
            self.weigh_pair(pair, flows)

    def doubt_port(self, port: Port, flows: list[Flow]) -> bool:
        readings = [reading for flow in flows for reading in self.ledger.open[flow]]
        if len(readings) == 1:
            return False  # likely noise, and repeating the one flow clears both of its ends
        tool = next(tool for tool in self.tools if any(flow.tool == tool for flow in flows))
        ways = {way: None for f in flows if f.tool == tool for end, way in f.ends if end is port}
        both_at_once = all(map(self.ledger.bar.far_too_slow, readings))
        partners = [(way, found) for way in ways if (found := self.partners(port, way, tool))]
        if not partners:
            return False
        self.add_doubt(port, tool, partners if both_at_once else partners[:1])
        return True

    def weigh_pair(self, pair: frozenset[Port], flows: list[Flow]) -> None:
        by_flow = [self.ledger.open[flow] for flow in flows]
        if confirmed := next(filter(self.ledger.confirmed, by_flow), None):
            self.found.bad_pairs[pair] = confirmed
        elif not [port for port in pair if self.gave_up(port)]:
            self.doubt_flow(flows[0])

    def doubt_unproven(self) -> None:
        """A port whose only partners were bad or lost has not been tested yet."""
        handled = self.out | self.found.blamed | {doubt.port for doubt in self.found.doubts}
        waiting = {d.flow.target for d in self.found.doubts if d.flow}
        for port in self.rail.ports:
            ways = self.ledger.unproven(port, self.tools)
            unrun = [tool for tool in self.tools if (port, tool) not in self.ledger.measured]
            if not (ways or unrun) or port in handled or port in waiting:
                continue
            tool = self.tools[0] if ways else unrun[0]
            partners = [
                (
                    way,
                    self.partners(port, way, tool) or self.partners(port, way, tool, proven=False),
                )
                for way in ways or ["send"]
            ]
            if all(found for _, found in partners):
                self.add_doubt(port, tool, partners)
            else:
                self.found.untestable[port] = "no healthy partner is left on its rail"

    def partners(
        self, port: Port, way: Direction, tool: str, proven: bool = True
    ) -> tuple[Port, ...]:
        """Best first: under the same leaf, not met before, and near in name."""

        def suits(other: Port) -> bool:
            fit = other not in self.out and (other.gbps >= port.gbps or tool not in BANDWIDTH_TOOLS)
            return fit and (not proven or self.ledger.cleared((other, OPPOSITE[way]), tool))

        def rank(other: Port) -> tuple[bool, int]:
            pair = (port, other) if way == "send" else (other, port)
            return other.switch != port.switch, self.ledger.met[pair]

        if proven and tool not in self.ledger.working:
            return ()
        found = islice(filter(suits, self.outward_from(port)), PARTNER_SEARCH)
        return tuple(sorted(found, key=rank)[:PARTNER_CHOICES])

    def outward_from(self, port: Port) -> Iterator[Port]:
        ports, here = self.rail.ports, self.position[port]
        for distance in range(1, len(ports)):
            for index in (here + distance, here - distance):
                if 0 <= index < len(ports):
                    yield ports[index]

    def gave_up(self, port: Port) -> bool:
        """True once retests of the port keep failing to start, through no fault of its partners."""
        own = [
            reading
            for reading in self.ledger.errors[port]
            if reading.retest
            and not self.ledger.cleared(
                reading.flow.ends[reading.flow.target is port], reading.flow.tool
            )
        ]
        every = [reading for reading in self.ledger.errors[port] if reading.retest]
        if len(own) > ERRORS_TO_GIVE_UP or len(every) > 4 * ERRORS_TO_GIVE_UP:
            self.found.untestable[port] = every[-1].error
        return port in self.found.untestable

    def add_doubt(
        self, port: Port, tool: str, partners: Sequence[tuple[Direction, tuple[Port, ...]]]
    ) -> None:
        if not self.gave_up(port):
            chosen = tuple(partners if tool in BANDWIDTH_TOOLS else partners[:1])
            self.found.doubts.append(
                Doubt(self.rail, tool, port, None, chosen, self.ledger.retests[port])
            )

    def doubt_flow(self, flow: Flow) -> None:
        tries = self.ledger.retests[flow.source]
        self.found.doubts.append(Doubt(self.rail, flow.tool, flow.source, flow, tries=tries))
