"""Arista EOS, through its JSON."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any, Literal

from fabricprobe.probes.counters import Counters
from fabricprobe.probes.optics import Gauge, Module, Quantity
from fabricprobe.probes.switch import (
    Neighbour,
    Query,
    SwitchOs,
    SwitchPort,
    from_json,
    reading,
    renamed,
)
from fabricprobe.probes.text import Item

BYTES = {"inOctets": "rx_bytes", "outOctets": "tx_bytes"}
NAMES = {
    **BYTES,
    "fcsErrors": "crc_errors",
    "symbolErrors": "symbol_errors",
    "giantFrames": "oversize",
    "totalInErrors": "rx_errors",
    "totalOutErrors": "tx_errors",
    "inDiscards": "rx_discards",
    "outDiscards": "tx_discards",
    "linkStatusChanges": "flaps",
}
CODEWORDS = {"correctedCodewords": "fec_corrected", "uncorrectedCodewords": "fec_uncorrectable"}
QUANTITIES: dict[str, Quantity] = {
    "rxPower": "rx_dbm",
    "txPower": "tx_dbm",
    "txBias": "bias_ma",
    "temperature": "temperature_c",
    "voltage": "voltage_v",
}
LEVELS = ("lowAlarm", "lowWarn", "highWarn", "highAlarm")


def front_panel(port: str) -> bool:
    return port.startswith("Et") and "." not in port


def state(status: str) -> str:
    return "up" if status == "connected" else status


def _neighbours(whole: Any) -> Iterator[Neighbour]:
    for port, found in whole["lldpNeighbors"].items():
        for entry in found["lldpNeighborInfo"]:
            remote, roles = entry["neighborInterfaceInfo"], entry.get("systemCapabilities", {})
            yield Neighbour(
                port,
                str(entry.get("systemName", "")),
                str(remote.get("interfaceId_v2") or remote["interfaceId"]).strip('"'),
                str(remote.get("interfaceDescription", "")),
                str(entry.get("chassisId", "")),
                bool(roles.get("bridge") or roles.get("router")),
            )


def _ports(whole: Any) -> Iterator[SwitchPort]:
    for port, entry in whole["interfaces"].items():
        if front_panel(port):
            gbps = entry.get("bandwidth", 0) / 1e9
            yield SwitchPort(port, state(str(entry["interfaceStatus"])), gbps)


def _errors(entry: Any) -> dict[str, int]:
    counts = entry.get("interfaceCounters", {})
    return renamed(counts | counts.get("inputErrorsDetail", {}), NAMES)


def _fec(entry: Any) -> dict[str, int]:
    """A port behind a gearbox lists several PHYs. Errors between those are the port's too."""
    counts: dict[str, int] = {}
    for phy in entry.get("phyStatuses", ()):
        for name, common in CODEWORDS.items():
            if name in phy.get("fec", {}):
                counts[common] = counts.get(common, 0) + int(phy["fec"][name]["value"])
    return counts


def _pauses(entry: Any) -> dict[str, int]:
    return renamed(entry, {"rxFrames": "rx_pause", "txFrames": "tx_pause"})


def _marks(entry: Any) -> dict[str, int]:
    queues = entry["queueCounters"]
    return renamed(queues, dict.fromkeys(queues, "ecn_marked"))


def _drops(whole: Any) -> Iterator[Counters]:
    for port, entry in whole["egressQueueCounters"]["interfaces"].items():
        classes = entry.get("ucastQueues", {}).get("trafficClasses", {}).values()
        drops = [
            int(counts["droppedPackets"])
            for traffic_class in classes
            for counts in traffic_class["dropPrecedences"].values()
        ]
        yield Counters(port, {"queue_drops": sum(drops)} if drops else {})


def _modules(whole: Any) -> Iterator[Module]:
    """`dom` gives every lane under "parameters". The plainer commands give one lane a port."""
    for port, entry in whole["interfaces"].items():
        gauges = {}
        for name, quantity in QUANTITIES.items():
            if parameter := entry.get("parameters", {}).get(name):
                lanes, limits = parameter["channels"], parameter.get("threshold", {})
            else:
                lanes, limits = {"-": entry.get(name)}, entry.get("details", {}).get(name, {})
            values = tuple([reading(lanes[lane]) for lane in sorted(lanes)])
            if values.count(None) < len(values):
                gauges[quantity] = Gauge(values, *_limits(*map(limits.get, LEVELS)))
        media, serial = str(entry.get("mediaType", "")), str(entry.get("vendorSn", "")).strip()
        medium: Literal["optical", "copper", "unknown"] = (
            "optical" if "rx_dbm" in gauges else "copper" if "-CR" in media else "unknown"
        )
        one_piece = medium == "copper" or "AOC" in media
        yield Module(port, medium, media, serial=serial, gauges=gauges, one_piece=one_piece)


@lru_cache(maxsize=256, typed=True)  # like modules have the same
def _limits(*levels: object) -> tuple[float | None, ...]:
    return tuple(map(reading, levels))


def _query(subject: str, show: str, key: str, read: Callable[[Any], Iterable[Item]]) -> Query[Item]:
    return Query(subject, f"show {show} | json | no-more", partial(from_json, key=key, read=read))


def _counting(
    subject: str, show: str, key: str, count: Callable[[Any], dict[str, int]]
) -> Query[Counters]:
    def read(whole: Any) -> Iterator[Counters]:
        return (Counters(port, count(entry)) for port, entry in whole[key].items())

    return _query(subject, show, key, read)


SYSTEM = SwitchOs(
    linux=False,
    name=_query("name", "hostname", "fqdn", lambda whole: [str(whole["fqdn"])]),
    neighbours=_query("neighbours", "lldp neighbors detail", "lldpNeighbors", _neighbours),
    ports=_query("ports", "interfaces", "interfaces", _ports),
    errors=_counting("counters", "interfaces", "interfaces", _errors),
    more_counters=(
        _counting("FEC counters", "interfaces phy detail", "interfacePhyStatuses", _fec),
        _counting("PFC counters", "priority-flow-control counters", "interfaceCounters", _pauses),
        _counting("ECN counters", "qos interfaces ecn counters queue", "intfQueueCounters", _marks),
        _query("queue counters", "interfaces counters queue detail", "egressQueueCounters", _drops),
    ),
    carried=_counting("bytes", "interfaces counters", "interfaces", partial(renamed, names=BYTES)),
    modules=_query("modules", "interfaces transceiver dom thresholds", "interfaces", _modules),
)
