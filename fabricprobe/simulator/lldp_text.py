"""What each end of an Ethernet link announces, and how lldpctl prints it."""

from collections.abc import Iterable
from typing import NamedTuple

from fabricprobe.simulator.fabric import Switch, World
from fabricprobe.simulator.json_text import dumps
from fabricprobe.simulator.sockets import Socket

RULE = "-" * 79


class Entry(NamedTuple):
    port: str  # the one that heard it
    system: str
    chassis: str
    kind: str  # of the port's id
    port_id: str
    description: str
    role: str


def sonic_alias(socket: Socket) -> str:
    return f"etp{socket.number}"


def heard(world: World, sockets: Iterable[Socket], netdev: str = "") -> list[Entry]:
    """Hosts announce a MAC address, SONiC an alias, and EOS a name with its domain."""
    entries = []
    for socket in sockets:
        if not (socket.up and (peer := socket.peer)):
            continue
        port, owner = netdev or socket.name, peer.owner
        mac = (owner.guid & 0xFFFFFFFFFFFF).to_bytes(6, "big").hex(":")
        if isinstance(owner, Switch):
            system = f"{peer.node}.example.com" if owner.os == "eos" else peer.node
            kind, name = (
                ("local", sonic_alias(peer)) if owner.os == "sonic" else ("ifname", peer.name)
            )
            entries.append(Entry(port, system, mac, kind, name, "", "Bridge"))
        elif world.scenario.lldp:
            entries.append(Entry(port, peer.node, mac, "mac", mac, owner.netdev, "Station"))
    return entries


def as_json(entries: list[Entry]) -> str:
    found = [
        {
            entry.port: {
                "via": "LLDP",
                "chassis": {
                    entry.system: {
                        "id": {"type": "mac", "value": entry.chassis},
                        "capability": {"type": entry.role, "enabled": True},
                    }
                },
                "port": {
                    "id": {"type": entry.kind, "value": entry.port_id},
                    "descr": entry.description,
                },
            }
        }
        for entry in entries
    ]
    return dumps({"lldp": {"interface": found if len(found) > 1 else found[0]} if found else {}})


def as_plain(entries: list[Entry]) -> str:
    return f"{RULE}\nLLDP neighbors:\n{RULE}\n" + "".join(
        f"Interface:    {entry.port}, via: LLDP, RID: {number}, Time: 0 day, 00:10:00\n"
        f"  Chassis:\n    ChassisID:    mac {entry.chassis}\n    SysName:      {entry.system}\n    Capability:   {entry.role}, on\n"
        f"  Port:\n    PortID:       {entry.kind} {entry.port_id}\n    PortDescr:    {entry.description}\n{RULE}\n"
        for number, entry in enumerate(entries, 1)
    )
