"""The simulated machines, with a scenario's faults planted in them."""

from dataclasses import dataclass, field

from fabricprobe.simulator.scenario import Fault, Scenario


@dataclass(slots=True, eq=False)
class Card:
    """One RDMA port, its cable, and its place on the PCIe bus."""

    host: int
    slot: int
    rate: float
    ethernet: bool
    pci_path: tuple[str, ...]  # the card, its switch's two ports, and the root port
    name: str = ""
    model: str = "MT4129"
    guid: int = 0
    up: bool = True
    present: bool = True
    mtu: int = 4096
    pcie_width: int = 16
    # The share of bandwidth left, by (where it is lost, direction, operation).
    left: dict[tuple[str, str, str], float] = field(default_factory=dict)
    extra_latency_us: float = 0
    other_traffic: float = 0
    errors_per_s: float = 0
    errors: float = 0
    sent_bytes: float = 0
    received_bytes: float = 0

    @property
    def address(self) -> str:
        return f"10.{self.slot}.{(self.host + 1) >> 8}.{(self.host + 1) & 255}"

    @property
    def netdev(self) -> str:
        return f"{'eth' if self.ethernet else 'ib'}{self.slot}"

    @property
    def cpus(self) -> str:
        return "0-55" if self.slot < 4 else "56-111"

    @property
    def connected(self) -> bool:
        return self.up and all(
            share > 0 for (_, _, op), share in self.left.items() if op == "write"
        )


@dataclass(slots=True)
class Node:
    name: str
    index: int
    cards: list[Card]
    busy: bool = False
    lost_at_s: float = float("inf")
    lacks: frozenset[str] = frozenset()

    @property
    def address(self) -> str:
        return f"172.16.{(self.index + 1) >> 8}.{(self.index + 1) & 255}"


def build(scenario: Scenario) -> dict[str, Node]:
    nodes = {
        name: Node(name, index, _cards(scenario, index))
        for index, name in enumerate(scenario.hosts)
    }
    for fault in scenario.faults:
        _plant(fault, nodes[fault.node])
    renamed = {fault.node for fault in scenario.faults if fault.renamed}
    for node in nodes.values():
        node.cards = [card for card in node.cards if card.present]
        for number, card in enumerate(node.cards):  # as the driver does, closing any gap
            card.name = f"ibp{card.slot}s0" if node.name in renamed else f"mlx5_{number}"
    return nodes


def _cards(scenario: Scenario, host: int) -> list[Card]:
    cards = []
    for slot in range(scenario.rails):
        switch, position = divmod(slot, scenario.cards_per_pcie_switch)
        bus = 0x10 + 8 * switch
        path = (
            f"0000:{bus + 3 + position:02x}:00.0",
            f"0000:{bus + 2:02x}:{position:02x}.0",
            f"0000:{bus + 1:02x}:00.0",
            f"0000:{bus:02x}:01.0",
        )
        guid = 0x0200000000000000 + (host << 8) + slot
        cards.append(
            Card(host, slot, scenario.rate_gbps, scenario.fabric == "roce", path, guid=guid)
        )
    if scenario.storage_card:  # two slower ports, one of them unused
        for function in (0, 1):
            path_of_port = (f"0000:e1:00.{function}", "0000:e0:01.0")
            guid = 0x0200000000000000 + (host << 8) + 255
            slot = scenario.rails + function
            cards.append(
                Card(host, slot, 25, True, path_of_port, model="MT4125", guid=guid, up=not function)
            )
    return cards


def _plant(fault: Fault, node: Node) -> None:
    node.busy |= fault.busy
    node.lacks |= set(fault.lacks)
    node.lost_at_s = min(
        node.lost_at_s, 0 if fault.unreachable else fault.lost_after_s or node.lost_at_s
    )
    where = "wire" if fault.part in ("cable", "optic", "port") else "card"
    for card in node.cards:
        if fault.port not in (None, f"mlx5_{card.slot}"):
            continue
        for direction in ("send", "receive") if fault.direction == "both" else (fault.direction,):
            for operation in ("read",) if fault.reads_only else ("read", "write"):
                key = where, direction, operation
                card.left[key] = card.left.get(key, 1) * fault.bandwidth
        card.up &= not fault.down
        card.present &= not fault.missing
        card.rate = fault.rate_gbps or card.rate
        card.mtu = min(card.mtu, fault.mtu)
        card.pcie_width = min(card.pcie_width, fault.pcie_width)
        card.extra_latency_us += fault.latency_us
        card.other_traffic = max(card.other_traffic, fault.other_traffic)
        card.errors_per_s += fault.errors_per_s
        card.errors += fault.old_errors
