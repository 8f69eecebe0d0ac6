"""One row for each end of each link, for history and the reports."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from fabricprobe.diagnosis.serials import serial_of
from fabricprobe.engine.wiring import Wiring
from fabricprobe.model.record import EndRow, Metric
from fabricprobe.model.result import PortRow, UplinkRow
from fabricprobe.model.topology import End
from fabricprobe.probes.counters import Counters
from fabricprobe.probes.optics import Module, Quantity
from fabricprobe.rules.counters import ERRORS, FLAPS
from fabricprobe.rules.optics import believed, has_limits

WORST_LANE: tuple[tuple[Metric, Quantity, Callable[[list[float]], float]], ...] = (
    ("rx_dbm", "rx_dbm", min),
    ("tx_dbm", "tx_dbm", min),
    ("module_c", "temperature_c", max),
)
TOTALS: tuple[tuple[Metric, set[str]], ...] = (("errors", {*ERRORS}), ("link_downs", {*FLAPS}))


def end_rows(
    wiring: Wiring,
    totals: Mapping[End, Counters],
    ports: Sequence[PortRow],
    uplinks: Sequence[UplinkRow],
) -> tuple[EndRow, ...]:
    topology = wiring.topology
    measured = {End(row.node, row.port): row for row in ports}
    loaded = {End(row.node, row.port) for row in uplinks if row.loaded}
    loaded |= {end for end, row in measured.items() if row.send_gbps and row.receive_gbps}
    rows = []
    for end in [*wiring.seats, *sorted(wiring.judged - wiring.seats.keys())]:
        module, peer, seat = wiring.modules.get(end), topology.peer(end), wiring.seats.get(end)
        values = _of_module(module) | _of_counters(totals.get(end))
        link = topology.link_at.get(end)
        hardware, guid, card = _switch_port(link.gbps if link else 0), None, None
        if seat and seat.nic:
            values |= _of_flows(measured[end])
            state, path = seat.nic.state, seat.nic.placement.pci_path
            hardware = f"{state.model} {state.link_layer} at {state.rate_gbps:g} Gb/s"
            guid = state.guid if state.guid.strip("0x") else None
            card = device.serial if path and (device := seat.host.pci.get(path[0])) else None
        was_loaded, serial = end in loaded or peer in loaded, serial_of(module) or None
        rows.append(EndRow(*end, not seat, peer, hardware, guid, card, serial, was_loaded, values))
    return tuple(rows)


@cache
def _switch_port(gbps: float) -> str:
    return f"switch port at {gbps:g} Gb/s"


def _of_flows(row: PortRow) -> dict[Metric, float]:
    seen: dict[Metric, float | None] = {
        "send_gbps": row.send_gbps,
        "receive_gbps": row.receive_gbps,
        "latency_us": row.latency_us,
    }
    return {name: value for name, value in seen.items() if value is not None}


def _of_module(module: Module | None) -> dict[Metric, float]:
    if not module:
        return {}
    values: dict[Metric, float] = {} if module.raw_ber is None else {"raw_ber": module.raw_ber}
    gauges = believed(module)
    for name, quantity, worst in WORST_LANE:
        readings = gauges[quantity].lanes if quantity in gauges else ()
        if lanes := [lane for lane in readings if lane is not None]:
            values[name] = round(worst(lanes), 2)
    if (light := gauges.get("rx_dbm")) and has_limits(light):
        least = light.low_alarm if light.low_warning is None else light.low_warning
        if least is not None:
            values["rx_low_dbm"] = round(least, 2)
    return values


def _of_counters(counters: Counters | None) -> dict[Metric, float]:
    """Several counters see the same event, so the highest stands for them all."""
    values: dict[Metric, float] = {}
    if counters:
        for metric, names in TOTALS:
            if shown := names.intersection(counters.values):
                values[metric] = max(map(counters.values.__getitem__, shown))
    return values
