"""What is cabled to what, and which way traffic goes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple


class End(NamedTuple):
    """A host and its RDMA port, or a switch and its port."""

    node: str
    port: str

    def __str__(self) -> str:
        return f"{self.node} {self.port}".strip()


class Hop(NamedTuple):
    """One direction of a link."""

    sender: End
    receiver: End

    @property
    def reverse(self) -> "Hop":
        return Hop(self.receiver, self.sender)

    def __str__(self) -> str:
        return f"{self.sender} to {self.receiver}"


@dataclass(frozen=True, slots=True)
class Link:
    a: End
    b: End
    gbps: float = 0  # the data rate that it trained to; 0 if unknown
    mode: str = ""  # as in 4xNDR
    best_gbps: float = 0  # what both ends could do, where a tool says so
    label: str = ""  # from a cabling plan, as is the serial number
    serial: str = ""

    def other(self, end: End) -> End:
        return self.b if end == self.a else self.a


@dataclass(frozen=True)
class Topology:
    links: tuple[Link, ...] = ()  # each once
    switches: frozenset[str] = frozenset()
    down: Mapping[End, str] = field(default_factory=dict)  # switch ports with no link: their state
    unread: frozenset[str] = frozenset()  # switches whose own ports were not listed
    # InfiniBand's static routes: a switch's output port for each LID, and 255 where it has none.
    tables: Mapping[str, bytes] = field(default_factory=dict)
    lids: Mapping[End, int] = field(default_factory=dict)
    racks: Mapping[str, str] = field(default_factory=dict)  # by node

    @cached_property
    def link_at(self) -> dict[End, Link]:
        return {end: link for link in self.links for end in (link.a, link.b)}

    @cached_property
    def hops_from(self) -> dict[str, list[Hop]]:
        hops: dict[str, list[Hop]] = defaultdict(list)
        for end, link in self.link_at.items():
            hops[end.node].append(Hop(end, link.other(end)))
        return hops

    def peer(self, end: End) -> End | None:
        link = self.link_at.get(end)
        return link.other(end) if link else None

    def trunks(self, switch: str) -> Sequence[Hop]:
        """The hops from a switch to other switches."""
        return self._trunks.get(switch, ())

    @cached_property
    def _trunks(self) -> dict[str, list[Hop]]:
        return {
            node: [h for h in hops if h.receiver.node in self.switches and h.receiver.node != node]
            for node, hops in self.hops_from.items()
        }

    def tiers(self, leaves: Iterable[str]) -> dict[str, int]:
        """Each switch's distance from the nearest of these, counted from 1."""
        tiers = dict.fromkeys(leaves, 1)
        queue = list(tiers)
        for switch in queue:
            for hop in self.trunks(switch):
                if hop.receiver.node not in tiers:
                    tiers[hop.receiver.node] = tiers[switch] + 1
                    queue.append(hop.receiver.node)
        return tiers

    def __or__(self, other: "Topology") -> "Topology":
        """Where both know a port, the left one is believed."""
        known = self.link_at
        added = (link for link in other.links if link.a not in known and link.b not in known)
        return Topology(
            (*self.links, *added),
            self.switches | other.switches,
            {**other.down, **self.down},
            self.unread | other.unread,
            {**other.tables, **self.tables},
            {**other.lids, **self.lids},
            {**other.racks, **self.racks},
        )
