"""The uplinks between the ports under test, and which of them a flow can take."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from fabricprobe.inventory.hosts import natural
from fabricprobe.model.topology import End, Hop, Topology
from fabricprobe.model.traffic import Flow, Port, Rail

Path = tuple[Hop, ...]
MOST_HOPS = 8
NO_PORT = 255


@dataclass(eq=False)
class Group:
    """Leaves that reach each other without going above one tier: a leaf, a pod, or a plane."""

    tier: int
    leaves: list[str]
    children: list["Group"] = field(default_factory=list)
    parent: "Group | None" = None
    up: list[Hop] = field(default_factory=list)
    gbps: float = 0  # of all its uplinks

    def carries_any(self, hops: Collection[Hop]) -> bool:
        return bool(hops) and any(hop in hops or hop.reverse in hops for hop in self.up)

    def walk(self) -> Iterator["Group"]:
        """Itself and all below it, upper tiers first."""
        groups = [self]
        for group in groups:
            groups += group.children
        return iter(groups)


class Routes:
    """Knows trees only. A link between two switches of one tier is not an uplink."""

    def __init__(self, topology: Topology, rails: Iterable[Rail]) -> None:
        self.topology = topology
        self.rail_of = {port: rail.name for rail in rails for port in rail.ports}
        self.ports: dict[str, list[Port]] = defaultdict(list)
        for port in self.rail_of:
            if (peer := topology.peer(port.end)) and peer.node in topology.switches:
                self.ports[peer.node].append(port)
        self.leaf_of = {port: leaf for leaf, under in self.ports.items() for port in under}
        self._port_gbps = max((port.gbps for port in self.leaf_of), default=0)
        self.tier = topology.tiers(self.ports)
        self.group_of = {leaf: Group(1, [leaf]) for leaf in sorted(self.ports, key=natural)}
        self._grow_groups()
        self.lineage = {leaf: list(_upward(self.group_of[leaf])) for leaf in self.ports}
        roots = dict.fromkeys(self.lineage[leaf][-1] for leaf in sorted(self.ports, key=natural))
        self.planes = [root for root in roots if root.children]
        self._out = {
            switch: {int(hop.sender.port): hop for hop in topology.hops_from[switch]}
            for switch in topology.tables
        }
        self._lid = {port: topology.lids.get(port.end, 0) for port in self.leaf_of}
        self._exits: dict[Group, tuple[list[Port], dict[str, bytes]]] = {}

    def gbps(self, hop: Hop) -> float:
        return self.topology.link_at[hop.sender].gbps or self._port_gbps

    def lower_end(self, hop: Hop) -> End:
        return min(hop, key=lambda end: self.tier[end.node])

    def plane_of(self, port: Port) -> Group | None:
        return self.lineage[self.leaf_of[port]][-1] if port in self.leaf_of else None

    def hops(self, plane: Group) -> list[Hop]:
        """Downward before upward, and upper tiers first."""
        up = [hop for group in plane.walk() for hop in group.up]
        return [hop.reverse for hop in up] + up

    def crossed(self, source: Port, target: Port) -> tuple[list[Group], list[Group]]:
        """The groups whose uplinks a flow leaves by, and those whose uplinks it enters by."""
        out, into = self.lineage[self.leaf_of[source]], self.lineage[self.leaf_of[target]]
        return [g for g in out if g not in into], [g for g in into if g not in out]

    def columns(self, plane: Group) -> dict[str, str]:
        """The switches above the leaves, with one name for those joined above the leaves."""
        above: dict[str, list[str]] = defaultdict(list)
        for sender, receiver in self.hops(plane):
            if self.tier[sender.node] > 1:
                above[sender.node] += [receiver.node] * (self.tier[receiver.node] > 1)
        column: dict[str, str] = {}
        for first in above:
            queue = [first]
            for switch in queue:
                if switch not in column:
                    column[switch] = first
                    queue += above[switch]
        return column

    def has_tables(self, plane: Group) -> bool:
        return all(hop.sender.node in self._out for hop in self.hops(plane))

    def path(self, leaf: str, target: Port) -> Path | None:
        """By the forwarding tables. None where they lead nowhere."""
        path: list[Hop] = []
        switch, last = leaf, self.leaf_of[target]
        while switch != last:
            hop = self._next(switch, target)
            if not hop or len(path) == MOST_HOPS:
                return None
            path.append(hop)
            switch = hop.receiver.node
        return tuple(path)

    def way_back(self, flow: Flow) -> Path:
        """That of its acknowledgements, which need not be its own in reverse."""
        return self.path(self.leaf_of[flow.target], flow.source) or ()

    def bound_for(self, hop: Hop, plane: Group) -> Iterator[Port]:
        """The ports to which the flows of some leaf take this hop."""
        if plane not in self._exits:
            targets = [port for leaf in plane.leaves for port in self.ports[leaf]]
            self._exits[plane] = targets, self._follow(plane, targets)
        targets, exits = self._exits[plane]
        row, number, at = exits.get(hop.sender.node, b""), min(int(hop.sender.port), NO_PORT), -1
        while (at := row.find(number, at + 1)) >= 0:
            yield targets[at]

    def _follow(self, plane: Group, targets: list[Port]) -> dict[str, bytes]:
        """Each switch's output port for each target, where any leaf's flow to it comes by.

        In three tiers most of a table is never used, and searching it for flows would be cubic.
        """
        switches = [switch for switch in self.topology.tiers(plane.leaves) if switch in self._out]
        row_of, nowhere = {switch: row for row, switch in enumerate(switches)}, len(switches)
        lids = np.array([self._lid[port] for port in targets])
        exits = np.full((nowhere, len(targets)), NO_PORT, np.uint8)
        beyond = np.full((nowhere, NO_PORT + 1), nowhere)
        for switch, row in row_of.items():
            table = np.frombuffer(self.topology.tables[switch], np.uint8)
            listed = (lids > 0) & (lids < len(table))
            exits[row, listed] = table[lids[listed]]
            for number, hop in self._out[switch].items():
                beyond[row, min(number, NO_PORT)] = row_of.get(hop.receiver.node, nowhere)
        reached = np.zeros((nowhere + 1, len(targets)), bool)
        reached[[row_of[leaf] for leaf in plane.leaves if leaf in row_of]] = True
        new = reached.copy()
        while new[:nowhere].any():
            rows, columns = np.nonzero(new[:nowhere])
            new[beyond[rows, exits[rows, columns]], columns] = True
            new &= ~reached
            reached |= new
        exits[~reached[:nowhere]] = NO_PORT
        return {switch: exits[row].tobytes() for switch, row in row_of.items()}

    def _next(self, switch: str, target: Port) -> Hop | None:
        table, lid = self.topology.tables.get(switch, b""), self._lid[target]
        return self._out[switch].get(table[lid]) if 0 < lid < len(table) else None

    def _grow_groups(self) -> None:
        below: dict[str, list[Hop]] = defaultdict(list)
        for switch, tier in self.tier.items():
            for hop in self.topology.trunks(switch):
                if self.tier[hop.receiver.node] == tier + 1:
                    below[hop.receiver.node].append(hop)
        uppers = sorted(below, key=lambda switch: (self.tier[switch], natural(switch)))
        for switch in uppers:
            self._adopt(switch, [self.group_of[hop.sender.node] for hop in below[switch]])
        # A switch that joins no two groups, and leads to none that does, carries none of our flows.
        useful: set[str] = set()
        for switch in reversed(uppers):
            lower = [hop.sender.node for hop in below[switch]]
            if switch in useful or len({self.group_of[name] for name in lower}) > 1:
                useful.update(lower)
                for hop in below[switch]:
                    group = self.group_of[hop.sender.node]
                    group.up.append(hop)
                    group.gbps += self.gbps(hop)

    def _adopt(self, switch: str, children: list[Group]) -> None:
        parents = list(dict.fromkeys(child.parent for child in children if child.parent))
        parent = self.group_of[switch] = parents[0] if parents else Group(self.tier[switch], [])
        for child in [*(child for other in parents[1:] for child in other.children), *children]:
            if child.parent is not parent:
                child.parent = parent
                parent.children.append(child)
                parent.leaves += child.leaves
        if parents[1:]:
            self.group_of |= {name: parent for name, g in self.group_of.items() if g in parents}


def _upward(group: Group) -> Iterator[Group]:
    yield group
    while group.up and group.parent:
        group = group.parent
        yield group
