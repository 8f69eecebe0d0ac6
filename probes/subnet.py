"""What the scans of an InfiniBand subnet share, whichever tool made them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

# The data rate of one lane. Up to FDR, the signalling rate is well above it.
LANE_GBPS = {
    "SDR": 2,
    "DDR": 4,
    "QDR": 8,
    "FDR10": 10,
    "FDR": 13.625,
    "EDR": 25,
    "HDR": 50,
    "NDR": 100,
    "XDR": 200,
}
GUID = r"[0-9a-fA-F]{1,16}"
NODE_INFO, PORT_INFO = 0x11, 0x15


@dataclass(frozen=True, slots=True)
class Node:
    guid: str  # a switch's is that of its ports
    description: str
    switch: bool
    lid: int = 0
    port_count: int = 0  # 0 if the tool does not say


@dataclass(frozen=True, slots=True)
class Side:
    guid: str  # the port's, which all ports of a switch share
    number: int
    lid: int
    description: str
    switch: bool
    node_guid: str = ""


@dataclass(frozen=True, slots=True)
class Row:
    """One port. A whole scan has a row for each end of a link."""

    near: Side
    far: Side | None = None
    mode: str = ""
    gbps: float = 0
    best_gbps: float = 0
    state: str = ""  # as in Active/LinkUp, where the tool says

    @property
    def unanswered(self) -> bool:
        """The link is in use, but what is at its far end did not reply."""
        return self.far is None and self.state.startswith("Active")


@dataclass(frozen=True, slots=True)
class Timeout:
    path: str  # the ports by which the query left each node, after a 0
    attribute: int


@dataclass(frozen=True, slots=True)
class Scan:
    nodes: tuple[Node, ...] = ()  # those with a record of their own
    rows: tuple[Row, ...] = ()
    timeouts: tuple[Timeout, ...] = ()
    cut_short: str = ""


@lru_cache(maxsize=1024)  # a switch's comes again on each of its ports
def guid(text: str) -> str:
    return f"0x{int(text, 16):016x}"


@lru_cache(maxsize=64)
def rate(width: str, speed: str) -> tuple[str, float]:
    """The mode and its data rate, both empty for what a tool prints of a port it could not read."""
    if not width.isdecimal() or speed not in LANE_GBPS:
        return "", 0
    return f"{width}x{speed}", int(width) * LANE_GBPS[speed]


def timeouts(text: str) -> tuple[Timeout, ...]:
    # Many sound devices refuse the vendor's own attributes, whose numbers have four digits.
    line = (
        r"mad \(DR path slid \d+; dlid \d+; ([\d,]{1,256}) Attr 0x([0-9a-f]{1,2}):\d+\) bad status"
    )
    return tuple(Timeout(path, int(number, 16)) for path, number in re.findall(line, text))


def unlisted(rows: Iterable[Row]) -> list[Side]:
    """The far ends that have no row of their own."""
    rows = list(rows)
    listed = {(row.near.guid, row.near.number) for row in rows}
    return [row.far for row in rows if row.far and (row.far.guid, row.far.number) not in listed]


def why_short(tool: str, absent: list[Side]) -> str:
    if not absent:
        return ""
    first = f"such as {absent[0].description} port {absent[0].number}"
    return f"{tool}'s output is partial: it lacks {len(absent)} of the linked ports ({first})"


def from_port(device: str, number: int) -> tuple[str, ...]:
    """Chooses the local port, and so the subnet, for any of these tools."""
    return ("-C", device, "-P", str(number))
