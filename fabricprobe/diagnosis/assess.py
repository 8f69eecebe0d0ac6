"""Finds the fewest ports that explain a rail's bad readings, and what must be tried next."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from fabricprobe.diagnosis.flicker import flickers
from fabricprobe.diagnosis.ledger import Ledger
from fabricprobe.diagnosis.suspects import Partners, fewest_ports
from fabricprobe.model.traffic import (
    BANDWIDTH_TOOLS,
    DIRECTIONS,
    Direction,
    Doubt,
    Flow,
    Port,
    Rail,
    Reading,
)

CROWD = 4
ENOUGH_BAD_PATHS = 3  # more add rounds, and nothing to what the operator must do
ERRORS_TO_GIVE_UP = 2


@dataclass
class Assessment:
    rail: Rail
    ledger: Ledger
    bad_ports: dict[Port, list[Reading]] = field(default_factory=dict)
    bad_pairs: dict[frozenset[Port], list[Reading]] = field(default_factory=dict)
    bad_rail: list[Reading] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    untestable: dict[Port, str] = field(default_factory=dict)
    flickering: set[Port] = field(default_factory=set)  # of the bad ports
    small_messages: dict[Flow, Reading] = field(default_factory=dict)  # where large ones failed

    @property
    def ports_of_faults(self) -> list[Port]:
        """The bad ports, and the ends of the bad paths that were not cleared by other flows."""
        bad = (reading.flow for readings in self.bad_pairs.values() for reading in readings)
        ends = (port for flow in bad for port in self.ledger.uncleared(flow))
        return list(dict.fromkeys([*self.bad_ports, *ends]))

    @property
    def blamed(self) -> set[Port]:
        return set(self.rail.ports if self.bad_rail else self.ports_of_faults)

    def slow_loopback(self, port: Port) -> bool:
        runs = [reading for reading in self.ledger.loopbacks[port] if not reading.error]
        return bool(runs) and not any(map(self.ledger.bar.passes, runs))

    def sound(self, tools: Sequence[str]) -> list[Port]:
        """Proven both ways, and in no doubt."""
        out = self.blamed | {doubt.port for doubt in self.doubts if doubt.suspect}
        return [p for p in self.rail.ports if p not in out and not self.ledger.unproven(p, tools)]


def assess(rail: Rail, ledger: Ledger, tools: Sequence[str], lost: Collection[str]) -> Assessment:
    """`lost` are the hosts that no longer answer."""
    case = _Case(rail, ledger, tools, lost)
    if len(rail.ports) == 1:
        case.weigh_lone_port()
    else:
        case.convict_ports()
        if not case.weigh_whole_rail():
            watched = case.convict_flickers()
            case.doubt_suspects()
            case.watch(watched)
            case.doubt_unproven()
    return case.found


class _Case:
    def __init__(self, rail: Rail, ledger: Ledger, tools: Sequence[str], lost: Collection[str]):
        self.rail, self.ledger, self.tools = rail, ledger, tools
        self.found = Assessment(rail, ledger)
        self.lost = lost
        self.out = {port for port in rail.ports if port.node in lost}
        self.partners = Partners(rail, ledger, self.out)
        # For each port, the open flows that it has not been cleared of.
        self.charges: dict[Port, list[Flow]] = defaultdict(list)
        for flow in ledger.open:
            for port in ledger.uncleared(flow):
                self.charges[port].append(flow)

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
                if self.ledger.cleared(flow.other_end(port), flow.tool)
                for reading in self.ledger.open[flow]
            ]
            others = [
                r for flow in flows for r in self.ledger.open[flow] if r not in against_proven
            ]
            if self.ledger.confirmed(against_proven, len(others)) and not self.second_opinion(
                port, flows
            ):
                self.found.bad_ports[port] = against_proven + others
        self.out.update(self.found.bad_ports)

    def convict_flickers(self) -> list[Port]:
        """Returns the ports that may be flickering."""
        if self.tools[0] not in BANDWIDTH_TOOLS:
            return []
        found = list(flickers(self.ledger, len(self.rail.ports), self.out))
        for port, readings, certain in found:
            if certain:
                self.found.bad_ports[port] = readings
                self.found.flickering.add(port)
                self.out.add(port)
        return [port for port, _, certain in found if not certain]

    def watch(self, ports: list[Port]) -> None:
        """Their own retests, both ways at once, take the place of their slow flows'."""
        tool, doubts = self.tools[0], self.found.doubts
        for port in ports:
            partners = [(way, self.partners.proven(port, way, tool)) for way in DIRECTIONS]
            near = [
                (way, tuple(p for p in some if p.switch == port.switch)) for way, some in partners
            ]
            if all(some for _, some in near) and not any(
                d.suspect and d.port is port for d in doubts
            ):
                doubts[:] = [d for d in doubts if not (d.flow and port in d.flow)]
                self.add_doubt(port, tool, near)

    def second_opinion(self, port: Port, flows: list[Flow]) -> Flow | None:
        """A flow still to try with a port that this one has done well with, in the other direction.

        If that passes, the slow flows had an uplink in common, and not this port.
        """
        tool, source, _ = flows[0]
        friends = [p for p in dict.fromkeys(self.ledger.friends[port]) if p.node not in self.lost]
        tries = [Flow(tool, port, f) if source is port else Flow(tool, f, port) for f in friends]
        untried = (flow for flow in tries[:2] if flow not in self.ledger.tried)
        return None if any(flow.local for flow in flows) else next(untried, None)

    def in_play(self, flow: Flow) -> bool:
        return flow.source not in self.out and flow.target not in self.out

    def weigh_whole_rail(self) -> bool:
        """With no good flow at all there is no proven partner, so other pairs are tried."""
        ledger = self.ledger
        ports = [port for port in self.rail.ports if port not in self.out]
        if len(ports) < 3 or self.found.bad_ports:
            return False
        for tool in (tool for tool in self.tools if tool not in ledger.working):
            bad = [r for r in ledger.bad if r.flow.tool == tool and self.in_play(r.flow)]
            if len({reading.flow for reading in bad}) < len(ports):
                continue
            if sum(reading.retest and ledger.bar.counts(reading) for reading in bad) >= 2:
                self.found.bad_rail = bad
                return True
            if sum(r.retest for port in ports for r in ledger.errors[port]) > 2 * ERRORS_TO_GIVE_UP:
                return False
            # Next but one, which finds the good pair when every second port is bad.
            turn = sum(reading.retest for reading in bad)
            self.doubt_flow(Flow(tool, ports[turn % len(ports)], ports[(turn + 2) % len(ports)]))
            return True
        return False

    def pair_off(self, suspects: list[Port]) -> dict[Port, Flow]:
        """Many suspects may be good ports behind one slow uplink: then they do well together."""
        fresh = {port for port in suspects if not port.switch and not self.ledger.retests[port]}
        crowd = [port for port in self.rail.ports if port in fresh] if len(fresh) >= CROWD else []
        flows = (
            Flow(self.charges[a][0].tool, a, b)
            for a, b in zip(crowd[::2], crowd[1::2], strict=False)
        )
        return {
            port: flow for flow in flows for port, _ in flow.ends if flow.tool in BANDWIDTH_TOOLS
        }

    def doubt_suspects(self) -> None:
        unexplained = dict.fromkeys(filter(self.in_play, self.ledger.open))
        charges = {port: list(filter(self.in_play, flows)) for port, flows in self.charges.items()}
        suspects = list(fewest_ports(charges, self.ledger, self.tools))
        paired = self.pair_off([port for port in suspects if len(charges[port]) > 1])
        for flow in dict.fromkeys(paired.values()):
            self.doubt_flow(flow)
        for port in suspects:
            own = [flow for flow in charges[port] if flow in unexplained]
            if sum(len(self.ledger.open[flow]) for flow in own) == 1 and port not in paired:
                continue  # likely noise, and repeating the one flow clears both of its ends
            if port in paired or self.doubt_port(port, charges[port]):
                for flow in charges[port]:
                    unexplained.pop(flow, None)
        pairs = defaultdict(list)
        for flow in unexplained:
            pairs[frozenset((flow.source, flow.target))].append(flow)
        for pair, flows in pairs.items():
            self.weigh_pair(pair, flows)

    def doubt_port(self, port: Port, flows: list[Flow]) -> bool:
        readings = [reading for flow in flows for reading in self.ledger.open[flow]]
        if flow := self.second_opinion(port, self.charges[port]):
            self.doubt_flow(flow)
            return True
        tool = next(tool for tool in self.tools if any(flow.tool == tool for flow in flows))
        ways = {way: None for f in flows if f.tool == tool for end, way in f.ends if end is port}
        both_at_once = all(map(self.ledger.bar.far_too_slow, readings))
        partners = [
            (way, found) for way in ways if (found := self.partners.proven(port, way, tool))
        ]
        if not partners:
            return False
        self.add_doubt(port, tool, partners if both_at_once else partners[:1])
        return True

    def weigh_pair(self, pair: frozenset[Port], flows: list[Flow]) -> None:
        by_flow = [self.ledger.open[flow] for flow in flows]
        if confirmed := next(filter(self.ledger.confirmed, by_flow), None):
            self.found.bad_pairs[pair] = confirmed
        elif len(self.found.bad_pairs) >= ENOUGH_BAD_PATHS and self.ledger.both_cleared(flows[0]):
            return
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
            partners = [(way, self.partners.best(port, way, tool)) for way in ways or ["send"]]
            if all(found for _, found in partners):
                self.add_doubt(port, tool, partners, suspect=False)
            else:
                self.found.untestable[port] = "no healthy partner is left on its rail"

    def gave_up(self, port: Port) -> bool:
        """True once retests of the port keep failing to start, through no fault of its partners."""
        every = [reading for reading in self.ledger.errors[port] if reading.retest]
        own = [reading for reading in every if port in self.ledger.uncleared(reading.flow)]
        if len(own) > ERRORS_TO_GIVE_UP or len(every) > 4 * ERRORS_TO_GIVE_UP:
            self.found.untestable[port] = every[-1].error
        return port in self.found.untestable

    def add_doubt(
        self,
        port: Port,
        tool: str,
        partners: Sequence[tuple[Direction, tuple[Port, ...]]],
        suspect: bool = True,
    ) -> None:
        if not self.gave_up(port):
            chosen = tuple(partners if tool in BANDWIDTH_TOOLS else partners[:1])
            self.found.doubts.append(
                Doubt(tool, port, None, chosen, self.ledger.retests[port], suspect)
            )

    def doubt_flow(self, flow: Flow) -> None:
        tries = self.ledger.retests[flow.source]
        self.found.doubts.append(Doubt(flow.tool, flow.source, flow, tries=tries))
