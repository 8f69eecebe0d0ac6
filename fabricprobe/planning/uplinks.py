"""Adds flows across uplinks to a round, and never asks more of one than it carries."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest

from fabricprobe.model.topology import Hop
from fabricprobe.model.traffic import Direction, Flow, Port
from fabricprobe.planning.rounds import Admits, Round, any_port, one_way
from fabricprobe.planning.routes import Group, Path, Routes

Cost = Callable[[Path, Flow], float | None]  # None rules the path out, and 0 cannot be bettered
CHOICES = 48  # paths weighed for one hop
MOST_FLOWS_OF_A_PORT = 8
TOOL = "ib_read_bw"  # a switch treats both alike, and ib_write_bw sleeps for a second first


class Filler:
    """Uses `sound` ports only, and keeps off the hosts that the round's retests already have."""

    def __init__(
        self, planned: Round, routes: Routes, sound: Collection[Port], admits: Admits
    ) -> None:
        self.planned, self.routes, self.admits = planned, routes, admits
        self.paths: dict[Flow, Path] = {}
        self.spread: list[Flow] = []
        self._reserved = {node for node, ports in planned.ports_on.items() if ports}
        self._gbps: dict[Hashable, float] = defaultdict(float)
        self.sent: Counter[Port] = Counter()
        self._sharing: dict[str, list[Port]] = defaultdict(list)  # by leaf
        self._cursor: dict[str, int] = {}
        self._free: dict[Direction, dict[str, dict[Port, None]]] = {
            way: {
                leaf: {p: None for p in ports if p in sound and p.node not in self._reserved}
                for leaf, ports in routes.ports.items()
            }
            for way in ("send", "receive")
        }

    def through(self, hop: Hop, plane: Group, cost: Cost, whole_hosts: bool = False) -> Path | None:
        """Adds the cheapest flow that static routes take across the hop."""
        best: tuple[float, Flow, Path] | None = None
        for flow, path in islice(self._crossing(hop, plane, whole_hosts), CHOICES):
            if (price := cost(path, flow)) is not None and (not best or price < best[0]):
                best = price, flow, path
                if not price:
                    break
        if not best:
            return None
        _, flow, path = best
        self._add(flow, path)
        self.paths[flow] = path
        if whole_hosts:
            self._reserved.update(port.node for port, _ in flow.ends)
        return path

    def share_sources(self, flows: Iterable[Flow]) -> None:
        """Their ports may now send more flows, and split their rate among them."""
        for flow in flows:
            self._sharing[self.routes.leaf_of[flow.source]].append(flow.source)

    def put_last(self, sources: Iterable[Port]) -> None:
        for source in sources:
            free = self._free["send"][self.routes.leaf_of[source]]
            if source in free:
                free[source] = free.pop(source)

    def silence(self, leaf: str) -> None:
        self._free["send"][leaf].clear()

    def rings(
        self,
        parents: Iterable[Group],
        turn: int,
        barred: Collection[Group],
        proven: Collection[Group] = (),
    ) -> None:
        """For routes that the switches choose: a ring within each parent, while ports are left.

        Each `turn` gives a group another partner, so a slow link stands out from its partner's.
        Two groups that are both `proven` send each other nothing.
        """
        for parent in parents:
            for groups in self._circles([g for g in parent.children if g.up and g not in barred]):
                for extra in range(min(len(groups) - 1, 3)):  # for what unequal groups leave over
                    shift = 1 + (turn + extra) % (len(groups) - 1)
                    for index, group in enumerate(groups):
                        partner = groups[(index + shift) % len(groups)]
                        if group not in proven or partner not in proven:
                            self._between(group, partner, turn, barred)

    def _circles(self, groups: list[Group]) -> list[list[Group]]:
        """Ethernet rails may not be routed to each other, so they meet only where they must."""
        alike = defaultdict(list)
        for group in groups:
            ports = (port for leaf in group.leaves for port in self.routes.ports[leaf])
            rails = (self.routes.rail_of[port] for port in ports if port.gid_index is not None)
            alike[frozenset(rails)].append(group)
        single = [circle[0] for circle in alike.values() if len(circle) == 1]
        circles = [circle for circle in alike.values() if len(circle) > 1]
        if len(single) == 1 and circles:
            circles[0] += single
        return [*circles, single]

    def _between(self, out: Group, into: Group, turn: int, barred: Collection[Group]) -> None:
        rail_of = self.routes.rail_of
        targets: dict[str, dict[Port, None]] = defaultdict(dict)
        for port in self._dealt(into, "receive", turn):
            targets[rail_of[port]][port] = None
        for source in self._dealt(out, "send", 0):
            pool = targets.get(rail_of[source])
            others = (port for ports in targets.values() for port in ports)
            for target in islice(others if pool is None else pool, CHOICES):
                flow = Flow(TOOL, source, target)
                ups, downs = self.routes.crossed(source, target)
                bundles = [(g, "up") for g in ups] + [(g, "down") for g in downs]
                # Such flows are held to no limit that sending both ways at once could break.
                admits = any_port if self.admits is one_way else self.admits
                if self._fits(flow, False, admits) and all(
                    group not in barred and self._has_room((group, way), flow, group.gbps)
                    for group, way in bundles
                ):
                    self._add(flow, bundles)
                    self.planned.spread[flow] = turn << 20 | len(self.planned.spread)
                    self.spread.append(flow)
                    del targets[rail_of[target]][target]
                    break
            if not self._has_room((out, "up"), Flow(TOOL, source, source), out.gbps):
                return

    def _dealt(self, group: Group, way: Direction, turn: int) -> list[Port]:
        """A port of each leaf in turn, so that all of them get load."""
        free = [self._free[way][leaf] for leaf in _rotated(group.leaves, turn)]
        return [port for ports in zip_longest(*free) for port in ports if port]

    def _crossing(self, hop: Hop, plane: Group, whole_hosts: bool) -> Iterator[tuple[Flow, Path]]:
        routes, switch = self.routes, hop.sender.node
        rising = routes.tier[switch] < routes.tier[hop.receiver.node]
        leaves = routes.group_of[switch].leaves if rising else plane.leaves
        start = self._cursor.get(switch, 0) if not rising else 0
        for target in routes.bound_for(hop, plane):
            if target not in self._free["receive"][routes.leaf_of[target]]:
                continue
            rail = routes.rail_of[target]
            for index in chain(range(start, len(leaves)), range(start)):
                sources = self._sources(leaves[index], whole_hosts)
                path = routes.path(leaves[index], target) if sources else None
                if not path or hop not in path:
                    continue
                probe = Flow(TOOL, target, target)
                if not all(self._has_room(step, probe, routes.gbps(step)) for step in path):
                    continue
                same_rail = (port for port in sources if routes.rail_of[port] == rail)
                flows = (Flow(TOOL, source, target) for source in chain(same_rail, sources))
                if flow := next(
                    (flow for flow in flows if self._fits(flow, whole_hosts, self.admits)), None
                ):
                    if not rising:  # the next hop down from this switch starts its search here
                        self._cursor[switch] = index
                    yield flow, path

    def _sources(self, leaf: str, whole_hosts: bool) -> Collection[Port]:
        if whole_hosts or leaf not in self._sharing:
            return self._free["send"][leaf]
        able = (port for port in self._sharing[leaf] if self.sent[port] < MOST_FLOWS_OF_A_PORT)
        return sorted(able, key=self.sent.__getitem__)

    def _has_room(self, link: Hashable, flow: Flow, capacity: float) -> bool:
        """One flow may always go: it is then held to the link's rate."""
        return not (used := self._gbps.get(link)) or used + flow.gbps <= capacity

    def _fits(self, flow: Flow, whole_hosts: bool, admits: Admits) -> bool:
        source, target = flow.source, flow.target
        return (
            source.node != target.node
            and source.group == target.group
            and all(
                port.node not in self._reserved
                and admits(self.planned, port)
                and not (whole_hosts and self.planned.uses(port, whole_host=True))
                for port in (source, target)
            )
            and (source in self.sent or self.planned.takes(flow, (source, "send")))
            and self.planned.takes(flow, (target, "receive"))
        )

    def _add(self, flow: Flow, links: Sequence[Hashable]) -> None:
        self.planned.add(flow)
        self.sent[flow.source] += 1
        for port, way in flow.ends:
            self._free[way][self.routes.leaf_of[port]].pop(port, None)
        for link in links:
            self._gbps[link] += flow.gbps


def _rotated(items: list[str], by: int) -> list[str]:
    by %= len(items)
    return items[by:] + items[:by]
