"""What lies between the hosts: the cabling, and the switches that can be asked."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from fabricprobe.diagnosis.parts import name_parts
from fabricprobe.engine.ethernet import Ethernet
from fabricprobe.engine.infiniband import InfiniBand
from fabricprobe.engine.options import Target
from fabricprobe.engine.rails import rail_name
from fabricprobe.engine.survey import Survey
from fabricprobe.engine.switches import Carried, Switches
from fabricprobe.engine.uplinks.meter import Meter
from fabricprobe.engine.visits import Visits
from fabricprobe.model.result import Check, Finding
from fabricprobe.model.topology import End, Topology
from fabricprobe.probes.counters import Counters
from fabricprobe.probes.optics import Module
from fabricprobe.rules import cabling, counters, plan
from fabricprobe.rules.scope import Scope
from fabricprobe.rules.shape import Seat
from fabricprobe.rules.tiers import serving


class Wiring:
    def __init__(self, target: Target, visits: Visits, survey: Survey) -> None:
        self.target, self.visits, self.survey = target, visits, survey
        # A host that has lost a card may give that card's name to the next one.
        self._renumbered = {seat.host.name for _, _, seat in survey.seats() if not seat.nic}
        self.seats = {End(s.host.name, s.name): s for _, _, s in survey.seats() if s.nic}
        self.rails: dict[str, list[End]] = defaultdict(list)
        for layout, name, seat in survey.seats():
            if seat.nic:
                self.rails[rail_name(survey, layout, name)].append(End(seat.host.name, seat.name))
        self.live = Topology()
        self.topology = Topology(racks=target.inventory.rack_of)  # with what the plan adds
        self.modules: dict[End, Module] = {}
        self.meter = Meter(self._carried)
        self.readers: list[Switches] = []
        self.scope = Scope(self.live, (), ())
        self.judged: set[End] = set(self.seats)  # and the ends of the links that serve them

    def read_topology(self, check: Check) -> None:
        if self.target.no_switches:
            check.left_out.append("the switches, as --no-switches asks")
            return
        self.readers = self._open_readers()
        for reader in self.readers:
            self.live |= reader.topology(check)
        up = ([end for end in rail if self._is_up(end)] for rail in self.rails.values())
        self.scope = Scope(self.live, up, self.target.inventory.switch_os)

    def check_cabling(self, check: Check) -> None:
        self.read_topology(check)
        self.meter.start(self.live.switches)
        other_names = {end: _other_names(seat) for end, seat in self.seats.items()}
        planned = plan.align(self.target.plan, self.live, other_names)
        named_alike = (
            x for x in planned.links if self._renumbered.isdisjoint((x.a.node, x.b.node))
        )
        planned = replace(planned, links=tuple(named_alike))
        topology = plan.annotate(self.live, planned)
        self.topology = replace(topology, racks={**topology.racks, **self.topology.racks})
        cabling.judge_rates(self.live, check, self.seats)
        if planned.links:
            tested = [end for end in self.seats if end.node not in self._renumbered]
            plan.judge_plan(planned, self.live, tested, check)
        shape = Check(check.name)
        for end in cabling.judge_shape(self.live, self.rails, shape):
            self.survey.unfit.setdefault(self.seats[end], "it is not cabled to its rail")
        check.findings += (f for f in shape.findings if not _planned(f, planned))
        if not planned.links:
            check.untested += shape.untested
            check.left_out += shape.left_out
        ours = serving(self.live, self.seats)
        trunks = (hop for switch in ours for hop in self.live.trunks(switch))
        self.judged.update(hop.sender for hop in trunks if hop.receiver.node in ours)
        self.judged.update(filter(None, map(self.topology.peer, self.seats)))

    def leaf_of(self) -> dict[End, str]:
        return {end: peer.node for end in self.seats if (peer := self.topology.peer(end))}

    def switch_counters(self, check: Check, at: Iterable[End] | None = None) -> dict[End, Counters]:
        """Without the ports of lost hosts, where a reboot looks like a flap and a hang a storm.

        With `at`, only the switches of those links need be asked.
        """
        links = (one for end in at or () for one in (end, self.topology.peer(end)) if one)
        only = None if at is None else {end.node for end in links}
        found = [reader.counters(check, only) for reader in self.readers]
        lost = (end for end in self.seats if end.node in self.visits.lost)
        judged = self.judged.difference(map(self.topology.peer, lost))
        return {end: ports[end] for ports in found for end in ports if end in judged}

    def judge_saved(self, check: Check) -> None:
        """The totals in ibdiagnet's and UFM's files. With no topology, all of them count."""
        for reader in self.readers:
            for end, totals in (
                reader.saved_counters() if isinstance(reader, InfiniBand) else {}
            ).items():
                if end in self.judged or not self.live.links:
                    counters.judge_totals(replace(totals, port=end.port), check, end.node)

    def name_parts(self, findings: Iterable[Finding]) -> list[Finding]:
        cards = {end: seat.nic.state.card_guid for end, seat in self.seats.items() if seat.nic}
        limits = self.target.profile.limits
        named = name_parts(findings, self.topology, self.modules, limits, cards, self.judged)
        return list(map(self.scope.confined, named))

    def _is_up(self, end: End) -> bool:
        nic = self.seats[end].nic
        return bool(nic and nic.state.active)

    def _open_readers(self) -> list[Switches]:
        def ports(layer: str) -> list[End]:
            return [end for end, seat in self.seats.items() if seat.link_layer == layer]

        inventory, hosts = self.target.inventory, self.survey.hosts
        timeout_s = self.target.profile.deadlines.fabric_s
        readers: list[Switches] = []
        if infiniband := ports("InfiniBand"):
            names, saved = inventory.node_name_map, inventory.saved_readings
            readers.append(InfiniBand(self.visits, hosts, infiniband, timeout_s, names, saved))
        if ethernet := ports("Ethernet"):
            readers.append(Ethernet(self.visits, hosts, ethernet, inventory.switch_os, timeout_s))
        return readers

    def _carried(self, switches: Collection[str]) -> dict[End, Carried]:
        return {end: n for reader in self.readers for end, n in reader.carried(switches).items()}


def _planned(finding: Finding, planned: Topology) -> bool:
    """Where the plan speaks, it is the judge of what is odd."""
    node, _, port = finding.place.partition(" ")
    return End(node, port) in planned.link_at or any(planned.trunks(node))


def _other_names(seat: Seat) -> list[str]:
    netdev = seat.nic.placement.netdev if seat.nic else ""
    return [netdev] if netdev else []
