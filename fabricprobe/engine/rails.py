"""From the seats that are fit for load to the planner's rails, and back to the report's rows."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from fabricprobe.engine.survey import Survey
from fabricprobe.model.result import PortRow
from fabricprobe.model.traffic import BANDWIDTH_TOOLS, Port, Rail, Reading
from fabricprobe.probes.host import Host, Nic
from fabricprobe.rules import pcie
from fabricprobe.rules.shape import Layout


def build_rails(survey: Survey, busy: Collection[str | None]) -> list[Rail]:
    logins = Counter(host.address for host in survey.hosts)
    rails = []
    for layout in survey.layouts:
        for name, seats in layout.rails.items():
            fit = {
                s.host: s.nic
                for s in seats
                if s.nic and s not in survey.unfit and s.host.name not in busy
            }
            one_subnet = len({nic.placement.subnet for nic in fit.values()}) == 1
            ports = [
                _port(
                    survey,
                    layout,
                    host,
                    nic,
                    _handshake(host, nic, one_subnet, logins[host.address] == 1),
                )
                for host, nic in fit.items()
            ]
            # Neighbours in a ring then have the same rate and leaf wherever they can.
            ports.sort(key=lambda port: (port.gbps, port.switch or ""))
            if len(ports) > 1 and ports[-1].gbps > ports[-2].gbps:  # no partner fills the fastest
                ports[-1] = replace(ports[-1], gbps=ports[-2].gbps)
            if ports:
                rails.append(Rail(_rail_name(survey, layout, name), tuple(ports)))
    return rails


def _handshake(host: Host, nic: Nic, one_subnet: bool, own_login: bool) -> str:
    """Where clients reach perftest's TCP port. It binds no source, and by default speaks IPv4 only.

    A flat RoCE rail must carry IP anyway; a routed one, or IP over InfiniBand, may not. Behind NAT
    all hosts have the same login address, which would lead each client to its own host.
    """
    on_rail = nic.placement.address if "." in nic.placement.address else ""
    if on_rail and one_subnet and nic.state.link_layer == "Ethernet":
        return on_rail
    return (host.address if own_login else on_rail) or host.name.rpartition("@")[2]


def _port(survey: Survey, layout: Layout, host: Host, nic: Nic, handshake: str) -> Port:
    inventory, state, place = survey.target.inventory, nic.state, nic.placement
    efficiency = survey.target.profile.limits.pcie_efficiency
    card = host.pci.get(place.pci_path[0]) if place.pci_path else None
    # The functions of one card share its link. Where that is hidden, they take turns.
    hops = pcie.hops(place.pci_path, host.pci)
    links = tuple((hop.address.rpartition(".")[0], hop.current.gbps * efficiency) for hop in hops)
    return Port(
        node=host.name,
        name=state.name,
        gbps=layout.expected_gbps(nic),
        device=state.device,
        number=state.number,
        gid_index=place.gid_index,
        address=place.address,
        host_address=inventory.addresses.get(host.name, handshake),
        cpus=place.cpus,
        pcie_links=links if card and card.current else (*links, (state.card_guid, 0)),
        switch=inventory.switch_of.get((host.name, state.name)),
        serial=card.serial if card else None,
    )


def port_rows(survey: Survey, readings: Iterable[Reading]) -> tuple[PortRow, ...]:
    """Each port's best figures, since a worse one may be its partner's doing."""
    seen: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    for reading in readings:
        flow = reading.flow
        if not reading.error and not flow.loopback:
            for port, direction in flow.ends:
                if flow.tool in BANDWIDTH_TOOLS:
                    seen[port.node, port.name, direction].append(reading.value or 0)
                elif flow.tool == "ib_write_lat" and reading.value:
                    seen[port.node, port.name, "latency"].append(reading.value)
    return tuple(
        PortRow(
            seat.host.name,
            seat.name,
            _rail_name(survey, layout, name),
            layout.expected_gbps(seat.nic) if seat.nic and seat.nic.state.active else None,
            max(seen[seat.host.name, seat.name, "send"], default=None),
            max(seen[seat.host.name, seat.name, "receive"], default=None),
            min(seen[seat.host.name, seat.name, "latency"], default=None),
        )
        for layout, name, seat in survey.seats()
    )


def _rail_name(survey: Survey, layout: Layout, name: str) -> str:
    return name if len(survey.layouts) == 1 else f"{layout.name}/{name}"
