"""What the tools that only read would print on a simulated node."""

from collections.abc import Callable, Sequence
from dataclasses import fields

from fabricprobe.simulator.hardware import Card, Node, RoceCounters
from fabricprobe.simulator.scenario import Scenario
from fabricprobe.simulator.sockets import Counters, Socket

Answer = Callable[[Node, Sequence[str], Scenario], str]
ROCE_FILES = {one.name: f"hw_counters/{one.name}" for one in fields(RoceCounters)}


def _layer(card: Card) -> str:
    return "Ethernet" if card.ethernet else "InfiniBand"


def ibstat(node: Node, _: Sequence[str], scenario: Scenario) -> str:
    planted = (f.settings for f in scenario.faults if f.node == node.name and f.settings)
    firmware = next((s.card_firmware for s in planted if s.card_firmware), "28.41.1000")
    return "".join(
        f"CA '{card.name}'\n\tCA type: {card.model}\n\tNumber of ports: 1\n"
        f"\tFirmware version: {firmware}\n\tHardware version: 0\n"
        f"\tNode GUID: {card.guid:#018x}\n\tSystem image GUID: {card.guid:#018x}\n\tPort 1:\n"
        f"\t\tState: {'Active' if card.up else 'Down'}\n"
        f"\t\tPhysical state: {'LinkUp' if card.up else 'Polling'}\n"
        f"\t\tRate: {card.rate if card.up else 40:g}\n\t\tBase lid: {card.lid}\n\t\tLMC: 0\n"
        f"\t\tSM lid: {min(card.lid, 1)}\n\t\tCapability mask: 0x00010000\n"
        f"\t\tPort GUID: {card.guid:#018x}\n\t\tLink layer: {_layer(card)}\n"
        for card in sorted(node.cards, key=lambda card: card.name)
    )


def ibv_devinfo(node: Node, _: Sequence[str], __: Scenario) -> str:
    return "".join(
        f"hca_id:\t{card.name}\n\ttransport:\t\t\tInfiniBand (0)\n\tfw_ver:\t\t\t\t28.41.1000\n"
        f"\tphys_port_cnt:\t\t\t1\n\t\tport:\t1\n"
        f"\t\t\tstate:\t\t\t{'PORT_ACTIVE (4)' if card.up else 'PORT_DOWN (1)'}\n"
        f"\t\t\tmax_mtu:\t\t4096 (5)\n\t\t\tactive_mtu:\t\t{card.mtu} ({card.mtu.bit_length() - 8})\n"
        f"\t\t\tsm_lid:\t\t\t{min(card.lid, 1)}\n\t\t\tport_lid:\t\t{card.lid}\n"
        f"\t\t\tport_lmc:\t\t0x00\n\t\t\tlink_layer:\t\t{_layer(card)}\n\n"
        for card in node.cards
    )


def placement(node: Node, _: Sequence[str], scenario: Scenario) -> str:
    lines = [f"ssh:172.16.255.254 50000 {node.address} 22", f"host:{node.name}"]
    if scenario.traffic_class is not None:
        lines.append(f"/etc/nccl.conf:NCCL_IB_TC={scenario.traffic_class}")
    for card in node.cards:
        if card.ethernet or scenario.ipoib:
            lines.append(
                f"{card.slot + 3}: {card.netdev}    inet {card.address}/16 scope global {card.netdev}"
            )
        lines += [
            f"{card.name}/device/local_cpulist:{card.cpus}",
            f"{card.name}/device/net/{card.netdev}/dev_port:0",
            f"{card.name}/path:/sys/devices/pci{card.pci_path[-1][:7]}/{'/'.join(card.pci_path[::-1])}",
        ]
        link_local = f"fe80:0000:0000:0000:0200:0000:{card.host:04x}:{card.slot + 1:04x}"
        mapped = f"{'0000:' * 5}ffff:0a{card.slot:02x}:{card.host + 1:04x}"
        port = f"{card.name}/ports/1"
        lines.append(f"{port}/pkeys/0:0xffff")
        for index, gid in enumerate(
            [link_local] * 2 + [mapped] * 2 if card.ethernet else [link_local]
        ):
            lines.append(f"{port}/gids/{index}:{gid}")
            if card.ethernet:
                lines.append(
                    f"{port}/gid_attrs/types/{index}:{'RoCE v2' if index % 2 else 'IB/RoCE v1'}"
                )
                lines.append(f"{port}/gid_attrs/ndevs/{index}:{card.netdev}")
    return "\n".join(lines) + "\n"


def counters(node: Node, _: Sequence[str], __: Scenario) -> str:
    return "".join(
        f"infiniband/{card.name}/ports/1/{name}:{value}\n"
        for card in node.cards
        for name, value in _counter_files(card).items()
    )


def _counter_files(card: Card) -> dict[str, int]:
    counted = card.socket.counters
    basic = Counters() if card.ethernet else counted  # Ethernet's errors are in ethtool -S
    files = {
        "counters/link_downed": min(basic.flaps, 255),
        "counters/port_rcv_data": counted.rx_bytes // 4,
        "counters/port_rcv_errors": min(basic.crc_errors, 65535),
        "counters/port_rcv_remote_physical_errors": min(basic.marked_errors, 65535),
        "counters/port_xmit_data": counted.tx_bytes // 4,
        "counters/port_xmit_wait": min(basic.xmit_wait, 2**32 - 1),
        "counters/symbol_error": min(basic.symbol_errors, 65535),
    }
    if card.ethernet:
        files |= {path: getattr(card.roce, name) for name, path in ROCE_FILES.items()}
    return files


def _statistics(socket: Socket) -> dict[str, int]:
    counted = socket.counters
    return {
        "rx_crc_errors_phy": counted.crc_errors,
        "rx_discards_phy": 0,
        "link_down_events_phy": counted.flaps,
        "rx_bits_phy": int(socket.bits),
        "rx_pcs_symbol_err_phy": counted.symbol_errors,
        "rx_corrected_bits_phy": int(socket.raw_ber * socket.bits),
        "rx_prio3_pause": counted.rx_pause,
        "tx_prio3_pause": counted.tx_pause,
        "tx_pause_storm_error_events": counted.pause_storms,
    }


def ethtool(node: Node, arguments: Sequence[str], _: Scenario) -> str:
    card = next(card for card in node.cards if card.netdev == arguments[-1])
    if arguments[0] == "-S":
        lines = (f"     {name}: {value}\n" for name, value in _statistics(card.socket).items())
        return "NIC statistics:\n" + "".join(lines)
    speed, duplex = (
        (f"{card.rate * 1000:.0f}Mb/s", "Full") if card.up else ("Unknown!", "Unknown! (255)")
    )
    detected = "yes" if card.up else "no"
    return f"Settings for {card.netdev}:\n\tSpeed: {speed}\n\tDuplex: {duplex}\n\tLink detected: {detected}\n"


def _pci_devices(node: Node) -> dict[str, tuple[Card, int, int]]:
    """For each address: a card under it, its distance from that card, and its link's width."""
    return {
        address: (card, level, card.pcie_width if level < 2 else 16)
        for card in node.cards
        for level, address in enumerate(card.pci_path)
    }


def lspci(node: Node, addresses: Sequence[str], scenario: Scenario) -> str:
    devices, text = _pci_devices(node), ""
    for address in addresses:
        card, level, width = devices[address]
        if level:
            below = card.pci_path[level - 1][5:7]
            text += f"{address} PCI bridge: Broadcom / LSI PEX890xx PCIe Gen 5 Switch\n"
            text += f"\tBus: primary={address[5:7]}, secondary={below}, subordinate={below}, sec-latency=0\n"
        else:
            kind = "Ethernet" if card.ethernet else "Infiniband"
            text += (
                f"{address} {kind} controller: Mellanox Technologies MT2910 Family [ConnectX-7]\n"
            )
        if not scenario.root:
            text += "\tCapabilities: <access denied>\n\n"
            continue
        text += "\t\tLnkCap:\tPort #0, Speed 32GT/s, Width x16, ASPM not supported\n"
        text += (
            f"\t\tLnkSta:\tSpeed 32GT/s, Width x{width}{' (downgraded)' if width < 16 else ''}\n"
        )
        text += "\n" if level else f"\t\t\t[SN] Serial number: SIM{card.guid & 0xFFFFFFFF:08X}\n\n"
    return text


def pcie_files(node: Node, arguments: Sequence[str], _: Scenario) -> str:
    devices, text = _pci_devices(node), ""
    for path in arguments[2:]:
        address, name = path.split("/")[-2:]
        width = devices[address][2] if name.startswith("current") else 16
        text += f"{path}:{'32.0 GT/s PCIe' if name.endswith('speed') else width}\n"
    return text


def workload(node: Node, _: Sequence[str], __: Scenario) -> str:
    return "7312 slurmstepd: [4242.0]\n7340, /usr/bin/python3\n" if node.busy else ""


ANSWERS: dict[str, Answer] = {
    "ibstat": ibstat,
    "ibv_devinfo": ibv_devinfo,
    "placement": placement,
    "counters": counters,
    "ethtool": ethtool,
    "lspci": lspci,
    "grep": pcie_files,
    "workload": workload,
    "installed": lambda _, arguments, __: f"/usr/bin/{arguments[0]}\n",
    "memlock": lambda *_: "unlimited\n",
}
