"""The switches of InfiniBand subnets, asked in-band through the hosts under test."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from pathlib import Path

from fabricprobe.engine import subnet_files
from fabricprobe.engine.subnet_counters import read_counters
from fabricprobe.engine.subnet_modules import InBandModules
from fabricprobe.engine.subnet_topology import read_states, read_tables
from fabricprobe.engine.subnets import Asker, Query, Source, Subnet, Switch, shares
from fabricprobe.engine.switches import Carried
from fabricprobe.engine.visits import Visits
from fabricprobe.inventory.hosts import fold
from fabricprobe.model.result import Check
from fabricprobe.model.topology import End, Topology
from fabricprobe.probes import port_bytes
from fabricprobe.probes.counters import Counters
from fabricprobe.probes.host import Host
from fabricprobe.probes.node_names import Names
from fabricprobe.probes.optics import Module
from fabricprobe.probes.saved_ports import SavedPort
from fabricprobe.probes.subnet_links import sides_of

NO_ACCESS = (
    "InfiniBand's switches ({}): with infiniband-diags and root on one host, their cabling, routes"
    " and counters would name faulty uplinks and switch ports"
)


class InfiniBand:
    def __init__(
        self,
        visits: Visits,
        hosts: Sequence[Host],
        fabric_ports: Collection[End],
        timeout_s: float,
        node_name_map: Path | None = None,
        saved: Sequence[Path] = (),
    ) -> None:
        """Raises InputError for a file that cannot be read."""
        self._asker = Asker(visits, timeout_s)
        self._in_band = InBandModules(self._asker)
        self._mapped = subnet_files.read_map(node_name_map)
        self._saved = subnet_files.read_saved(saved)
        ports = {
            End(host.name, nic.state.name): Source(host.name, nic.state)
            for host in hosts
            for nic in host.nics
            if nic.state.link_layer == "InfiniBand"
        }
        wanted = set(fabric_ports)
        self._ours = {source.port.guid: end for end, source in ports.items()}
        self._tested = {end: source for end, source in ports.items() if end in wanted}
        self._subnets: list[Subnet] = []
        self._switches: dict[str, Switch] = {}
        self._topology = Topology()
        # Until a scan has names of its own.
        files = (port.side for listing in self._saved.values() for port in listing.items)
        self._names = Names(files, self._mapped, self._ours)

    def topology(self, check: Check) -> Topology:
        active = {end: source for end, source in self._tested.items() if source.port.active}
        self._subnets = self._asker.find(list(active.values()))
        if not self._subnets and not self._asker.shown_access:
            if self._tested:
                why = self._asker.refusal or "no port is up"
                check.left_out.append(NO_ACCESS.format("needs root" if "UMAD" in why else why))
            return self._topology
        scans = [subnet.scan for subnet in self._subnets]
        if scans:
            self._names = Names(sides_of(scans), self._mapped, self._ours)
        self._switches = {
            self._names.node(node.guid): Switch(subnet, node)
            for subnet in self._subnets
            for node in subnet.scan.nodes
            if node.switch
        }
        parts = read_states(self._asker, self._subnets, self._names, check)
        tested = {source.port.guid: end for end, source in self._tested.items()}
        lids = {tested[s.guid]: s.lid for s in sides_of(scans) if s.guid in tested and s.lid}
        tables = read_tables(self._asker, self._subnets, self._names, check)
        self._topology = replace(
            reduce(Topology.__or__, parts, Topology()), tables=tables, lids=lids
        )
        self._skip_unplaced([end for end in active if end not in self._topology.link_at], check)
        return self._topology

    def counters(self, check: Check, only: Container[str] | None = None) -> dict[End, Counters]:
        asked = (one for name, one in self._switches.items() if only is None or name in only)
        subnets = list({switch.subnet: None for switch in asked})
        found = read_counters(self._asker, subnets, self._topology, self._names, check)
        # mlxlink's counters are wider than those that have filled up.
        full = [end for end, counters in found.items() if counters.saturated]
        for end in self._in_band.read(full, self._switches, Check("")) if full else ():
            found[end] |= self._in_band.counters[end]
        return found

    def carried(self, switches: Collection[str]) -> dict[End, Carried]:
        names: dict[Subnet, dict[int, str]] = defaultdict(dict)
        for name in sorted(self._switches.keys() & set(switches)):
            subnet, node = self._switches[name]
            if node.lid and self._linked[name]:
                names[subnet][node.lid] = name
        queries = []
        for subnet, by_lid in names.items():
            ports = {lid: self._linked[name] for lid, name in by_lid.items()}
            for lids in shares(list(ports), port_bytes.PORT_BYTES * max(map(len, ports.values()))):
                command = partial(port_bytes.command, ports={lid: ports[lid] for lid in lids})
                queries.append(Query(subnet, "perfquery", command))
        return {
            end: Carried(*moved, output.clock_s)
            for query, _, output in self._asker.ask("Reading the switches' traffic", queries)
            for (lid, number), moved in port_bytes.parse(output.stdout).items()
            if (switch := names[query.subnet].get(lid))
            and (end := self._linked[switch].get(number))
        }

    def modules(self, suspects: Collection[End], check: Check) -> dict[End, Module]:
        """All that the saved files have, and those of the suspect switch ports as they are now."""
        found: dict[End, list[Module]] = defaultdict(list)
        for end, port in self._saved_ports():
            found[end] += [port.module] if port.module else []
        check.left_out += [f"{p}: {f.cut_short}" for p, f in self._saved.items() if f.cut_short]
        modules = {end: subnet_files.combined(parts) for end, parts in found.items() if parts}
        return modules | self._in_band.read(suspects, self._switches, check)

    def saved_counters(self) -> dict[End, Counters]:
        """Totals of unknown age, for the ports of switches and of hosts."""
        return {end: port.counters for end, port in self._saved_ports() if port.counters}

    def _saved_ports(self) -> Iterator[tuple[End, SavedPort]]:
        for listing in self._saved.values():
            for port in listing.items:
                if end := self._names.end(port.side.guid, port.side.number):
                    yield end, port

    @cached_property
    def _linked(self) -> dict[str, dict[int, End]]:
        """The ports of each switch that have a link, in order."""
        hops = self._topology.hops_from
        return {
            switch: dict(sorted((int(end.port), end) for end, _ in hops.get(switch, ())))
            for switch in self._switches
        }

    def _skip_unplaced(self, ends: Sequence[End], check: Check) -> None:
        hosts = defaultdict(list)
        for end in ends:
            hosts[end.port].append(end.node)
        why = f" ({self._asker.refusal})" if self._asker.refusal else ""
        for port, names in hosts.items():
            check.skip(fold(names), port, f"it is up, but no scan of the fabric found it{why}")
