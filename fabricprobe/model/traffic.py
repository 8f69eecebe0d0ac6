"""Ports, the flows between them, and what the flows measured."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from fabricprobe.model.topology import End

Direction = Literal["send", "receive"]
DIRECTIONS: tuple[Direction, ...] = ("send", "receive")
BANDWIDTH_TOOLS = ("ib_write_bw", "ib_read_bw")


@dataclass(frozen=True, slots=True, eq=False)
class Port:
    """A fabric port that is fit to carry a test."""

    node: str
    name: str
    gbps: float  # what it should carry
    device: str = ""
    number: int = 1
    gid_index: int | None = None  # RoCE only
    address: str = ""  # its own IP address, if it has one
    host_address: str = ""  # where a client reaches a server's TCP port
    cpus: str = ""
    pcie_links: tuple[tuple[str, float], ...] = ()  # (address, usable Gb/s) of each hop to the root
    switch: str | None = None
    serial: str | None = None
    lid: int = 0  # InfiniBand only
    group: str = ""  # traffic stays among like hosts
    traffic_class: int | None = None  # these three, and the GID, are the job's
    service_level: int | None = None
    pkey_index: int | None = None

    @property
    def end(self) -> End:
        return End(self.node, self.name)

    def __str__(self) -> str:
        return f"{self.node} {self.name}"


@dataclass(frozen=True, slots=True)
class Rail:
    """The ports in one slot of like hosts. Flows never cross from one rail to another."""

    name: str
    ports: tuple[Port, ...]


class Flow(NamedTuple):
    """Data moves from source to target, whichever of them asks for it."""

    tool: str
    source: Port
    target: Port

    @property
    def gbps(self) -> float:
        return min(self.source.gbps, self.target.gbps)

    @property
    def loopback(self) -> bool:
        return self.source is self.target

    @property
    def local(self) -> bool:
        """Whether it is known to use no uplink."""
        return self.loopback or (self.source.switch or False) == self.target.switch

    @property
    def ends(self) -> tuple[tuple[Port, Direction], tuple[Port, Direction]]:
        return (self.source, "send"), (self.target, "receive")

    def other_end(self, port: Port) -> tuple[Port, Direction]:
        sender, receiver = self.ends
        return receiver if self.source is port else sender

    def __str__(self) -> str:
        route = f"loopback on {self.source}" if self.loopback else f"{self.source} to {self.target}"
        return f"{self.tool} {route}"


class Reading(NamedTuple):
    """One flow's outcome: a value, a failure in the fabric, or an error in setting it up."""

    flow: Flow
    value: float | None = None
    failure: str = ""
    error: str = ""
    retest: bool = False
    alone: bool = False  # no other flow of ours could have shared a link with it
    duplex: bool = False  # one of its ports carried a flow the other way at the same time


@dataclass(frozen=True, slots=True)
class Doubt:
    """A port, or one exact flow, that must be tried again."""

    tool: str
    port: Port
    flow: Flow | None = None
    partners: tuple[tuple[Direction, tuple[Port, ...]], ...] = ()  # best first, for each direction
    tries: int = 0
    suspect: bool = False  # if not, it is expected to pass
