"""What Arista EOS would print as JSON."""

from collections.abc import Callable
from typing import Any

from fabricprobe.simulator.fabric import World
from fabricprobe.simulator.json_text import dumps
from fabricprobe.simulator.lldp_text import heard
from fabricprobe.simulator.sockets import Socket

Text = Callable[[World, list[Socket]], str]
LEVELS = ("lowAlarm", "lowWarn", "highWarn", "highAlarm")


def neighbours(world: World, sockets: list[Socket]) -> str:
    ports: dict[str, dict[str, list[Any]]] = {s.name: {"lldpNeighborInfo": []} for s in sockets}
    for entry in heard(world, sockets):
        port_id = _dotted(entry.port_id) if entry.kind == "mac" else f'"{entry.port_id}"'
        ports[entry.port]["lldpNeighborInfo"].append(
            {
                "systemName": entry.system,
                "chassisId": _dotted(entry.chassis),
                "systemCapabilities": {"bridge": entry.role == "Bridge"},
                "neighborInterfaceInfo": {
                    "interfaceId": port_id,
                    "interfaceDescription": entry.description,
                },
            }
        )
    return dumps({"lldpNeighbors": ports})


def _dotted(mac: str) -> str:
    return bytes.fromhex(mac.replace(":", "")).hex(".", 2)


def _bytes(socket: Socket) -> dict[str, int]:
    return {"inOctets": socket.counters.rx_bytes, "outOctets": socket.counters.tx_bytes}


def _interface(socket: Socket) -> dict[str, Any]:
    counts = socket.counters
    return {
        "interfaceStatus": "connected" if socket.up else "notconnect",
        "bandwidth": round((socket.gbps if socket.up else socket.nominal_gbps) * 1e9),
        "interfaceCounters": {
            **_bytes(socket),
            "linkStatusChanges": 2 * counts.flaps + 1 + socket.up,
            "totalInErrors": counts.crc_errors + counts.oversize,
            "totalOutErrors": counts.tx_errors,
            "outDiscards": counts.tx_discards,
            "inputErrorsDetail": {
                "fcsErrors": counts.crc_errors,
                "symbolErrors": counts.symbol_errors,
                "giantFrames": counts.oversize,
            },
        },
    }


def _phy(socket: Socket) -> dict[str, Any]:
    fec = {
        "correctedCodewords": {"value": socket.fec_corrected},
        "uncorrectedCodewords": {"value": socket.counters.fec_uncorrectable},
    }
    return {"phyStatuses": [{"fec": fec}]}


def _queues(_: World, sockets: list[Socket]) -> str:
    ports = {
        s.name: {
            "ucastQueues": {
                "trafficClasses": {
                    "TC3": {"dropPrecedences": {"DP0": {"droppedPackets": s.counters.queue_drops}}}
                }
            }
        }
        for s in sockets
    }
    return dumps({"egressQueueCounters": {"interfaces": ports}})


def _module(socket: Socket) -> dict[str, Any]:
    if not (module := socket.module):
        return {"displayName": socket.name}
    readings = (
        ("rxPower", "rx_dbm", dict(enumerate(socket.rx_dbm, 1))),
        ("txPower", "tx_dbm", dict(enumerate(socket.tx_dbm, 1))),
        ("txBias", "bias_ma", dict(enumerate(socket.bias_ma, 1))),
        ("temperature", "temperature_c", {"-": module.temperature_c}),
        ("voltage", "voltage_v", {"-": module.voltage_v}),
    )
    parameters = {
        name: {
            "channels": channels,
            "threshold": dict(zip(LEVELS, module.limits[quantity], strict=True)),
        }
        for name, quantity, channels in readings
        if module.optical
    }
    media = f"{socket.nominal_gbps:g}GBASE-{'DR4' if module.optical else 'CR4'}"
    return {
        "displayName": socket.name,
        "vendorSn": module.serial,
        "mediaType": media,
        "parameters": parameters,
    }


def _each(key: str, entry: Callable[[Socket], object]) -> Text:
    return lambda _, sockets: dumps({key: {socket.name: entry(socket) for socket in sockets}})


TEXTS: dict[str, Text] = {
    "neighbours": neighbours,
    "ports": _each("interfaces", _interface),
    "counters": _each("interfaces", _interface),
    "FEC counters": _each("interfacePhyStatuses", _phy),
    "PFC counters": _each(
        "interfaceCounters",
        lambda s: {"rxFrames": s.counters.rx_pause, "txFrames": s.counters.tx_pause},
    ),
    "ECN counters": _each(
        "intfQueueCounters",
        lambda s: {"queueCounters": {"0": "-", "3": str(s.counters.ecn_marked)}},
    ),
    "queue counters": _queues,
    "bytes": _each("interfaces", _bytes),
    "modules": _each("interfaces", _module),
}
