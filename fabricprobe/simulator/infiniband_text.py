"""What InfiniBand's management tools would print."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabricprobe.model.steps import Step
from fabricprobe.simulator.fabric import Answer, Plane, Reply, Switch, World
from fabricprobe.simulator.hardware import Card
from fabricprobe.simulator.sockets import Socket

SPEEDS = {
    25: ("EDR", "25.78125"),
    50: ("HDR", "53.125"),
    100: ("NDR", "106.25"),
    200: ("XDR", "212.5"),
    12.5: ("FDR", "14.0625"),
    8: ("QDR", "10.0"),
    2: ("SDR", "2.5"),
}
COUNTERS = {
    "SymbolErrorCounter": "symbol_errors",
    "LinkDownedCounter": "flaps",
    "PortRcvErrors": "crc_errors",
    "PortRcvRemotePhysicalErrors": "marked_errors",
    "PortXmitDiscards": "tx_discards",
    "PortXmitWait": "xmit_wait",
}


class Asked(NamedTuple):
    world: World
    card: Card
    plane: Plane
    operands: tuple[str, ...]


class Sweep(NamedTuple):
    """What directed routes reach from a card. They pass only through switches that answer."""

    switches: list[Switch]
    cards: list[Card]
    timeouts: str


def _tool(write: Callable[[Asked], Reply]) -> Answer:
    def answer(world: World, step: Step) -> Reply | None:
        if step.argv[0] == "sh":
            device, _, *operands = step.argv[4:]
        elif "-C" in step.argv:
            device, operands = step.argv[step.argv.index("-C") + 1], []
        else:
            return None
        card = world.card(step.host, device)
        plane = card and world.plane_of(card)
        if not (card and plane and world.manageable) or card.ethernet:
            refusal = f"ibwarn: [1] mad_rpc_open_port: can't open UMAD port ({device}:1)\n"
            return Reply(
                255,
                "",
                f"{refusal}{step.tool}: iberror: failed: Failed to open '{device}' port '1'\n",
            )
        return write(Asked(world, card, plane, tuple(operands)))

    return answer


def _far(socket: Socket) -> Socket | None:
    """The other end of a link that is up, if it answers."""
    peer = socket.peer if socket.up else None
    return None if peer and isinstance(peer.owner, Switch) and not peer.owner.answers else peer


def _sweep(card: Card) -> Sweep:
    paths: dict[Card | Switch, str] = {card: "0"}
    queue: list[Card | Switch] = [card]
    timeouts = ""
    for node in queue:
        for socket in node.sockets.values() if isinstance(node, Switch) else [node.socket]:
            if (far := _far(socket)) and far.owner not in paths:
                paths[far.owner] = f"{paths[node]},{socket.number}"
                queue += [far.owner] if isinstance(far.owner, Switch) else []
            elif socket.up and not far:
                timeouts += f"src/query_smp.c:195; umad (DR path slid 0; dlid 0; {paths[node]},{socket.number} Attr 0x11:0) bad status 110; Connection timed out\n"
    switches = [node for node in paths if isinstance(node, Switch)]
    return Sweep(switches, [node for node in paths if isinstance(node, Card)], timeouts)


def _description(socket: Socket) -> str:
    return (
        _title(socket.owner)
        if isinstance(socket.owner, Switch)
        else f"{socket.node} {socket.owner.name}"
    )


def _title(switch: Switch) -> str:
    return f"MF0;{switch.name}:MQM9700/U1"


def _speed(lane_gbps: float) -> tuple[str, str]:
    return SPEEDS.get(lane_gbps) or SPEEDS[min(SPEEDS, key=lambda rate: abs(rate - lane_gbps))]


def _link(socket: Socket, far: Socket, own_lid: str = "") -> str:
    peer = far.owner
    name = (
        f'"S-{peer.guid:016x}"[{far.number}]'
        if far.on_switch
        else f'"H-{peer.guid:016x}"[1]({peer.guid:x}) '
    )
    return f'\t{name}\t\t# {own_lid}"{_description(far)}" lid {peer.lid} {socket.width}x{_speed(socket.lane_gbps)[0]}\n'


def sminfo(asked: Asked) -> Reply:
    manager = asked.plane.switches[0]
    if not (asked.card.up and manager.answers):
        return Reply(255, "sminfo: iberror: failed: query\n")
    return Reply(
        0,
        f"sminfo: sm lid {manager.lid} sm guid 0x{manager.guid:x}, activity count 412 priority 0 state 3 SMINFO_MASTER\n",
    )


def ibnetdiscover(asked: Asked) -> Reply:
    sweep = _sweep(asked.card)
    lines = [
        f"#\n# Topology file\n#\n# Initiated from node {asked.card.guid:016x} port {asked.card.guid:016x}\n"
    ]
    for switch in sweep.switches:
        lines.append(
            f'\nswitchguid=0x{switch.guid:x}({switch.guid:x})\nSwitch\t{len(switch.sockets)} "S-{switch.guid:016x}"\t\t# "{_title(switch)}" enhanced port 0 lid {switch.lid} lmc 0\n'
        )
        lines += [
            f"[{number}]{_link(socket, far)}"
            for number, socket in switch.sockets.items()
            if (far := _far(socket))
        ]
    for card in sweep.cards:
        lines.append(
            f'\ncaguid=0x{card.guid:x}\nCa\t1 "H-{card.guid:016x}"\t\t# "{_description(card.socket)}"\n'
        )
        if far := _far(card.socket):
            lines.append(f"[1]({card.guid:x}) {_link(card.socket, far, f'lid {card.lid} lmc 0 ')}")
    return Reply(0, "".join(lines), sweep.timeouts)


def _state(socket: Socket) -> str:
    if not socket.up:
        return '(                Down/ Polling)==>             [  ] "" ( )'
    link = f"({socket.width:2}X {_speed(socket.lane_gbps)[1]:>13} Gbps Active/  LinkUp)==>"
    if not (far := _far(socket)):
        return f'{link}      "Port not available"'
    width = min(socket.nominal_width, far.nominal_width)
    lane_gbps = min(socket.nominal_lane_gbps, far.nominal_lane_gbps)
    wider = f"Could be {width}X" if socket.width < width else ""
    faster = f"Could be {_speed(lane_gbps)[1]} Gbps" if socket.lane_gbps < lane_gbps else ""
    return f'{link}  {far.owner.lid:6} {far.number:4}[  ] "{_description(far)}" ({wider} {faster})'


def iblinkinfo(asked: Asked) -> Reply:
    sweep = _sweep(asked.card)
    lines = []
    for switch in sweep.switches:
        lines.append(f"Switch: 0x{switch.guid:016x} {_title(switch)}:\n")
        lines += [
            f"      {switch.lid:6} {number:4}[  ] =={_state(socket)}\n"
            for number, socket in switch.sockets.items()
        ]
    return Reply(0, "".join(lines), sweep.timeouts)


def _rounded(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 6)
    return f"{count / 1024**power:.3f}{' KMGTPE'[power].strip()}"


def ibqueryerrors(asked: Asked) -> Reply:
    sweep = _sweep(asked.card)
    lines, bad_nodes = [], 0
    for switch in sweep.switches:
        ports = []
        for number, socket in switch.sockets.items():
            counts = ((name, int(getattr(socket.counters, own))) for name, own in COUNTERS.items())
            if values := "".join(f" [{name} == {n} ({_rounded(n)})]" for name, n in counts if n):
                ports.append(f"   GUID 0x{switch.guid:x} port {number}:{values}\n")
        if ports:
            bad_nodes += 1
            lines += [f'Errors for 0x{switch.guid:x} "{_title(switch)}"\n', *ports]
    bad_ports = len(lines) - bad_nodes
    checked = sum(len(switch.sockets) for switch in sweep.switches)
    lines.append(
        f"\n## Summary: {len(sweep.switches)} nodes checked, {bad_nodes} bad nodes found\n##          {checked} ports checked, {bad_ports} ports have errors beyond threshold\n## Thresholds: \n## Suppressed:\n"
    )
    return Reply(int(bad_ports > 0), "".join(lines), sweep.timeouts)


def _each_switch(asked: Asked, failure: str, write: Callable[[Switch, str], str]) -> Reply:
    """A shell loop over operands that start with a LID. Its status is that of the last."""
    texts, errors, status = [], "", 0
    for lid, _, rest in (operand.partition(":") for operand in asked.operands):
        switch = asked.plane.by_lid.get(int(lid))
        if isinstance(switch, Switch) and switch.answers and asked.card.up:
            texts.append(write(switch, rest))
            status = 0
        else:
            errors += f"ibwarn: [1] mad_rpc: _do_madrpc failed; dport (Lid {lid})\n{failure}\n"
            status = 255
    return Reply(status, "".join(texts), errors)


@lru_cache(maxsize=4)
def _numerals(form: str, count: int) -> NDArray[np.bytes_]:
    return np.array(list(map(form.format, range(count))), "S6")


def ibroute(asked: Asked) -> Reply:
    top = max(asked.plane.by_lid)
    lid_text, port_text = _numerals("0x{:04x}", top + 1), _numerals(" {:03} \n", 256)

    def table(switch: Switch, _: str) -> str:
        lids, ports = asked.world.network.routes.table(switch)
        rows = np.column_stack([lid_text[lids], port_text[ports]]).tobytes().decode()
        return f"Unicast lids [0x0-0x{top:x}] of switch Lid {switch.lid} guid 0x{switch.guid:016x} ({_title(switch)}):\n  Lid  Out   Destination\n       Port     Info \n{rows}{len(lids)} valid lids dumped \n"

    return _each_switch(
        asked, "ibroute: iberror: failed: dump tables: node info failed: valid addr?", table
    )


def perfquery(asked: Asked) -> Reply:
    def ports(switch: Switch, numbers: str) -> str:
        counters = {n: switch.sockets[n].counters for n in map(int, numbers.split(","))}
        return "".join(
            f"# Port extended counters: Lid {switch.lid} port {n} (CapMask: 0x5300 CapMask2: 0x0000002)\nPortSelect:......................{n}\nCounterSelect:...................0x0000\nPortXmitData:....................{int(c.tx_bytes) // 4}\nPortRcvData:.....................{int(c.rx_bytes) // 4}\n"
            for n, c in counters.items()
        )

    return _each_switch(asked, "perfquery: iberror: failed: classportinfo query", ports)


ANSWERS: dict[str, Answer] = {
    tool.__name__: _tool(tool)
    for tool in (sminfo, ibnetdiscover, iblinkinfo, ibqueryerrors, ibroute, perfquery)
}
