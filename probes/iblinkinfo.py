"""iblinkinfo: each port's state and rate, and what its link could do; by node, or a line each."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from fabricprobe.probes import subnet
from fabricprobe.probes.subnet import GUID, Node, Row, Scan, Side, guid
from fabricprobe.probes.text import Unreadable

SPEEDS = {
    "2.5": "SDR",
    "5.0": "DDR",
    "10.0": "QDR",
    "14.0625": "FDR",
    "25.78125": "EDR",
    "53.125": "HDR",
    "106.25": "NDR",
    "212.5": "XDR",
}
MOST_CARD_PORTS = 2
_HEADING = re.compile(rf"(Switch|CA|Router):? (?:0x({GUID}) )?(.{{0,256}}):$")
_PLACE = r"(\d{1,5}) +(\d{1,3})\[[ \d]{0,4}\]"
_PORT = re.compile(
    rf'(?:0x({GUID}) +(?:"(.{{0,256}}?)" +)?)?{_PLACE} ==\( {{0,30}}'
    r"(?:(\d{1,2})X +(.{1,40}?) +)?(\w+)/ *([\w ]{1,40})\)(?: \(HOQ:\d+ VL_Stall:\d+\))?==> +"
    rf'(?:(?:0x({GUID}) +)?{_PLACE} "(.{{0,256}})" \((.{{0,120}})\)'
    r'|\[ *\] "" \( *\)|"Port not available")'
)


class _Line(NamedTuple):
    """A port as its line gives it. The LID of the far end is None where there is none."""

    guid: str
    number: int
    lid: int
    description: str
    switch: bool
    far_guid: str
    far_number: int
    far_lid: int | None
    far_description: str
    rate: tuple[str, float, float]  # its mode, Gb/s and best Gb/s
    state: str


def command(device: str, number: int) -> tuple[str, ...]:
    return ("iblinkinfo", *subnet.from_port(device, number), "--switches-only")


def parse(text: str) -> Scan:
    lines = []
    heading = None
    for line in map(str.strip, text.splitlines()):
        if found := _PORT.match(line):
            if found[2] is not None:
                lines.append(_line(found, guid(found[1]), found[2], False))
            elif heading and (own := found[1] or heading[2]):
                lines.append(_line(found, guid(own), heading[3], heading[1] == "Switch"))
        else:
            heading = _HEADING.match(line) or heading
    if not lines:
        raise Unreadable("no line such as '3 1[  ] ==( 4X 53.125 Gbps Active/ LinkUp)==>'")
    rows = list(_completed(lines))
    sides = {row.near.guid: row.near for row in rows}.values()
    nodes = tuple(Node(side.guid, side.description, side.switch, side.lid) for side in sides)
    # There is no footer, so only a link with one end shows a cut. Cards may be left out on purpose.
    cards = not all(node.switch for node in nodes)
    absent = [side for side in subnet.unlisted(rows) if side.switch or cards]
    cut_short = subnet.why_short("iblinkinfo", absent)
    if not any(row.far for row in rows):
        cut_short = "iblinkinfo's output has no link"
    return Scan(nodes, tuple(rows), subnet.timeouts(text), cut_short)


def _line(found: re.Match[str], own: str, description: str, switch: bool) -> _Line:
    lid, number, width, speed, state, physical, *far, could = found.groups("")[2:]
    peer, peer_lid, peer_number, name = far
    near = own, int(number), int(lid), description.strip(), switch
    other = peer and guid(peer), int(peer_number or 0), int(peer_lid) if peer_lid else None
    rate = _rate(width, speed, could if peer_lid else None)
    return _Line(*near, *other, name.strip(), rate, f"{state}/{physical}")


@lru_cache(maxsize=64)
def _rate(width: str, speed: str, could: str | None) -> tuple[str, float, float]:
    mode, gbps = subnet.rate(width, _speed(speed))
    return mode, gbps, _best(width, _speed(speed), could) if gbps and could is not None else 0


def _speed(text: str) -> str:
    return "FDR10" if "FDR10" in text else SPEEDS.get(text.partition(" ")[0], "")


def _best(width: str, speed: str, could: str) -> float:
    lanes = int(width)
    if wider := re.search(r"Could be (\d{1,2})X", could):
        lanes = max(lanes, min(int(wider[1]), 4))  # 12X ports are mostly cabled as 4X
    faster = re.search(r"Could be ([\d.]+ Gbps|FDR10)", could)
    speeds = (speed, _speed(faster[1]) if faster else "")
    return lanes * max(subnet.LANE_GBPS.get(name, 0) for name in speeds)


def _completed(lines: list[_Line]) -> Iterator[Row]:
    far_guids, numbers = _far_guids(lines), defaultdict(set)
    for line, peer in zip(lines, far_guids, strict=True):
        numbers[line.guid].add(line.number)
        if peer:
            numbers[peer].add(line.far_number)
    # One form does not say which nodes are switches.
    switches = {line.guid for line in lines if line.switch}
    switches |= {g for g, seen in numbers.items() if len(seen) > 1 or max(seen) > MOST_CARD_PORTS}

    def side(own: str, number: int, lid: int, name: str) -> Side:
        return Side(own, number, lid, name, own in switches or name.startswith("MF0;"))

    for line, peer in zip(lines, far_guids, strict=True):
        near, far, (mode, gbps, best_gbps) = side(*line[:4]), None, line.rate
        if line.far_lid is not None:
            far = side(peer, line.far_number, line.far_lid, line.far_description)
            # An HDR100 or NDR200 card has four lanes only at a lower speed, yet 'could be 4X'.
            if mode.startswith("2x") and best_gbps == 2 * gbps and not (near.switch and far.switch):
                best_gbps = 0
        yield Row(near, far, mode, gbps, best_gbps, line.state)


def _far_guids(lines: list[_Line]) -> list[str]:
    """The other form does not give them."""
    guids = {(x.lid, x.description): x.guid for x in lines}
    # Before the subnet manager has set them up, many ports share LID 0.
    by_peer = {(x.lid, x.description, x.far_lid, x.far_number): x.guid for x in lines}

    def far_guid(line: _Line, lid: int) -> str:
        key = (lid, line.far_description)
        known = line.far_guid or by_peer.get((*key, line.lid, line.number)) or guids.get(key)
        return known or (f"lid-{lid}" if lid else f"{line.guid}-{line.number}")

    return ["" if line.far_lid is None else far_guid(line, line.far_lid) for line in lines]
