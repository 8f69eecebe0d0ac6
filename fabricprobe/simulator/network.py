"""A two-tier, rail-optimised fabric whose links share their capacity among the flows on them."""

import heapq
import random
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from fabricprobe.simulator.hardware import Card
from fabricprobe.simulator.scenario import Scenario

PCIE_LANE_GBPS = 27.5  # payload on one Gen5 lane
QUEUE_PAIR_GBPS = 260
FAR_NUMA_GBPS = 290
HEADER_BYTES = {False: 44, True: 88}  # by whether the link is Ethernet
NOISE = 0.003


@dataclass(frozen=True, slots=True)
class Transfer:
    source: Card
    target: Card
    operation: str
    queue_pairs: int
    near_memory: bool


class Network:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.random = random.Random(scenario.seed)
        self.uplinks = max(1, round(scenario.leaf_size / scenario.oversubscription))

    def reaches(self, source: Card, target: Card) -> bool:
        if source is target:
            return source.up
        return source.slot == target.slot and source.connected and target.connected

    def switches_between(self, source: Card, target: Card) -> int:
        return 0 if source is target else 1 if self._leaf(source) == self._leaf(target) else 3

    def latency_us(self, source: Card, target: Card) -> float:
        base = 0.9 + (0.7 if source.ethernet else 0.2) * self.switches_between(source, target)
        return (base + source.extra_latency_us + target.extra_latency_us) * self.random.gauss(
            1, 0.02
        )

    def rates(self, transfers: Sequence[Transfer]) -> list[float]:
        """Gb/s of payload for flows that run at once."""
        both_ways = {t.source for t in transfers} & {t.target for t in transfers}
        capacities: dict[Hashable, float] = {}
        routes = []
        for number, transfer in enumerate(transfers):
            duplex = transfer.source is not transfer.target and both_ways & {
                transfer.source,
                transfer.target,
            }
            route = self._route(transfer)
            ceiling = (
                transfer.queue_pairs * QUEUE_PAIR_GBPS if transfer.near_memory else FAR_NUMA_GBPS
            )
            share = self.scenario.duplex_share if duplex else 1
            route[number] = min(ceiling, self._payload(transfer.source) * share)
            capacities |= route
            routes.append(list(route))
        return [rate * self._disturbance() for rate in _fair_shares(routes, capacities)]

    def _disturbance(self) -> float:
        if self.random.random() < self.scenario.outliers:
            return self.random.uniform(0.4, 0.9)
        return 1 - abs(self.random.gauss(0, NOISE))

    def _leaf(self, card: Card) -> tuple[int, int]:
        return card.slot, card.host // self.scenario.leaf_size

    def _payload(self, card: Card) -> float:
        return card.rate * card.mtu / (card.mtu + HEADER_BYTES[card.ethernet])

    def _route(self, transfer: Transfer) -> dict[Hashable, float]:
        """The capacity of everything that the flow passes through."""
        source, target = transfer.source, transfer.target
        route: dict[Hashable, float] = {}
        for card, way in ((source, "send"), (target, "receive")):
            payload = self._payload(card)
            own = payload * card.left.get(("card", way, transfer.operation), 1)
            route[card, "card", way] = min(own, card.pcie_width * PCIE_LANE_GBPS)
            route[card.host, card.pci_path[-1], way] = 16 * PCIE_LANE_GBPS
            if source is not target:
                left = card.left.get(("wire", way, transfer.operation), 1)
                route[card, "wire", way] = payload * left * (1 - card.other_traffic)
        if self.switches_between(source, target) > 1:
            hashed = self.scenario.routing == "ecmp"
            spine = self.random.randrange(self.uplinks) if hashed else target.host % self.uplinks
            capacity = self.scenario.rate_gbps * 4096 / (4096 + HEADER_BYTES[source.ethernet])
            route[self._leaf(source), "up", spine] = route[self._leaf(target), "down", spine] = (
                capacity
            )
        return route


def _fair_shares(routes: list[list[Hashable]], capacities: dict[Hashable, float]) -> list[float]:
    """Max-min fairness: the tightest link fixes its flows' rates first."""
    users: dict[Hashable, set[int]] = defaultdict(set)
    for flow, route in enumerate(routes):
        for link in route:
            users[link].add(flow)
    links = list(users)
    heap = [(capacities[link] / len(users[link]), order) for order, link in enumerate(links)]
    heapq.heapify(heap)
    rates = [0.0] * len(routes)
    while heap:
        share, order = heapq.heappop(heap)
        flows = users[links[order]]
        if flows and (now := capacities[links[order]] / len(flows)) > share + 1e-9:
            heapq.heappush(heap, (now, order))
            continue
        for flow in list(flows):
            rates[flow] = share
            for link in routes[flow]:
                users[link].discard(flow)
                capacities[link] -= share
    return rates
