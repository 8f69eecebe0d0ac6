"""Which flows may run at the same time."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from fabricprobe.model.traffic import BANDWIDTH_TOOLS, Flow, Port


class Round:
    """Flows that share no port in one direction, and ask no more of a PCIe link than it carries."""

    def __init__(self) -> None:
        self.flows: list[Flow] = []
        self._ends: set[tuple[Port, str]] = set()
        self._pcie_gbps: dict[Hashable, float] = defaultdict(float)

    def uses(self, port: Port) -> bool:
        return (port, "send") in self._ends or (port, "receive") in self._ends

    def fits(self, flow: Flow) -> bool:
        return self._ends.isdisjoint(flow.ends) and all(
            not (used := self._pcie_gbps.get(link)) or used + flow.gbps <= capacity
            for link, capacity in _pcie_links(flow)
        )

    def add(self, flow: Flow) -> None:
        self.flows.append(flow)
        self._ends.update(flow.ends)
        for link, _ in _pcie_links(flow):
            self._pcie_gbps[link] += flow.gbps

    def duplex(self, flow: Flow) -> bool:
        against = ((flow.source, "receive"), (flow.target, "send"))
        return not flow.loopback and not self._ends.isdisjoint(against)

    def alone(self) -> set[Flow]:
        """The flows that cannot have shared a link with another of this round."""
        crossing = [flow for flow in self.flows if not stays_local(flow)]
        if len(crossing) == 2:
            # In a tree, the ways into and out of one port have no link in common.
            first, second = crossing
            if first.source is second.target or first.target is second.source:
                return set(self.flows)
        return set(self.flows).difference(crossing if len(crossing) > 1 else ())


def stays_local(flow: Flow) -> bool:
    """Whether the flow is known to use no uplink."""
    return flow.loopback or (flow.source.switch or False) == flow.target.switch


def _pcie_links(flow: Flow) -> Iterator[tuple[Hashable, float]]:
    if flow.tool in BANDWIDTH_TOOLS:
        for port, direction in flow.ends:
            for address, capacity in port.pcie_links:
                yield (port.node, address, direction), capacity


def pack(flows: Iterable[Flow]) -> list[Round]:
    rounds: list[Round] = []
    first_free: dict[tuple[Port, str], int] = defaultdict(int)  # keeps all-pairs linear
    for flow in flows:
        index = max(first_free[end] for end in flow.ends)
        while index < len(rounds) and not rounds[index].fits(flow):
            index += 1
        if index == len(rounds):
            rounds.append(Round())
        rounds[index].add(flow)
        for end in flow.ends:
            if first_free[end] == index:
                first_free[end] += 1
    return rounds
