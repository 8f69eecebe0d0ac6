"""From the seats that are fit for load to the rails that the planner works on."""

from collections.abc import Sequence
from dataclasses import replace

from fabricprobe.inventory.cluster import Inventory
from fabricprobe.model.traffic import Port, Rail
from fabricprobe.probes.host import Nic
from fabricprobe.rules import pcie
from fabricprobe.rules.shape import Layout, Seat


def expected_gbps(nic: Nic, layout: Layout) -> float:
    return layout.shape.expect_gbps or nic.state.data_gbps


def build_rail(
    name: str, seats: Sequence[Seat], layout: Layout, inventory: Inventory, pcie_efficiency: float
) -> Rail:
    ports = []
    for seat in seats:
        host, nic = seat.host, seat.nic
        assert nic
        place = nic.placement
        ethernet = nic.state.link_layer == "Ethernet"
        card = host.pci.get(place.pci_path[0]) if place.pci_path else None
        ports.append(
            Port(
                node=host.name,
                name=seat.name,
                gbps=expected_gbps(nic, layout),
                device=nic.state.device,
                number=nic.state.number,
                gid_index=place.gid_index,
                address=place.address,
                # On RoCE the port's own address must work anyway; IP over InfiniBand need not.
                host_address=inventory.addresses.get(host.name)
                or (place.address if ethernet else "")
                or host.address,
                cpus=place.cpus,
                pcie_links=tuple(
                    # The functions of one card share its link.
                    (hop.address.rpartition(".")[0], hop.current.gbps * pcie_efficiency)
                    for hop in pcie.hops(place.pci_path, host.pci)
                ),
                switch=inventory.switch_of.get((host.name, seat.name)),
                serial=card.serial if card else None,
            )
        )
    # Neighbours in a ring then have the same rate and leaf wherever they can.
    ports.sort(key=lambda port: (port.gbps, port.switch or ""))
    if len(ports) > 1 and ports[-1].gbps > ports[-2].gbps:  # no partner can fill the fastest
        ports[-1] = replace(ports[-1], gbps=ports[-2].gbps)
    return Rail(name, tuple(ports))
