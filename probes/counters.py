"""Port counters, read and never cleared: from sysfs, ethtool -S or a saved perfquery."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from fabricprobe.probes.text import Listing, Unreadable, blocks, port_name, script

COMMAND = script(
    "counters",
    "cd /sys/class && grep -sH . infiniband/*/ports/*/counters/* infiniband/*/ports/*/hw_counters/*"
    " net/*/statistics/rx_crc_errors net/*/statistics/[rt]x_bytes; exit 0",
)
# The width in bits of InfiniBand's basic error counters, which stop when they are full.
BASIC_WIDTHS = {
    "symbol_error": 16,
    "port_rcv_errors": 16,
    "local_link_integrity_errors": 4,
    "link_error_recovery": 8,
    "link_downed": 8,
    "SymbolErrorCounter": 16,
    "PortRcvErrors": 16,
    "LocalLinkIntegrityErrors": 4,
    "LinkErrorRecoveryCounter": 8,
    "LinkDownedCounter": 8,
    "PortLocalPhysicalErrors": 16,
}
# Ethernet switches and mlxlink each have their own names, and their parsers give these instead.
# A counter that the device lacks is left out. fec_bin_N counts codewords with N symbols mended.
COMMON_NAMES = (
    "crc_errors symbol_errors rx_errors tx_errors fec_corrected fec_uncorrectable flaps oversize"
    " rx_discards tx_discards queue_drops ecn_marked rx_pause tx_pause pause_storms"
    " rx_bytes tx_bytes"
).split()
SYSFS_FILE = re.compile(
    r"(?<![^/])([^/]+)/(?:ports/(\d{1,3})/(counters|hw_counters)|statistics)/(\w+)$"
)
LAST_OF_PERFQUERY = {"PortRcvErrorDetails": "PortLoopingErrors", "Port": "VL15Dropped"}


@dataclass(frozen=True, slots=True)
class Counters:
    port: str  # an RDMA port, a network interface, or a LID and port
    values: dict[str, int]
    saturated: tuple[str, ...] = ()
    lid: int | None = None
    masks: str = ""

    def __or__(self, other: "Counters") -> "Counters":
        """With another tool's counters for the port, which may stand in for full ones."""
        stand_in = {
            name: "flaps" if name.lower().startswith("link") else "symbol_errors"
            for name in self.saturated
        }
        blind = tuple(name for name in self.saturated if stand_in[name] not in other.values)
        return Counters(self.port, other.values | self.values, blind, self.lid, self.masks)


def ethtool_command(netdev: str) -> tuple[str, ...]:
    return ("ethtool", "-S", netdev)


def parse_sysfs(text: str) -> Listing[Counters]:
    ports: dict[str, dict[str, int]] = defaultdict(dict)
    basic: dict[str, dict[str, int]] = defaultdict(dict)
    for line in text.split():
        path, _, value = line.rpartition(":")
        if value.isdecimal() and len(value) <= 20 and (file := _sysfs_file(path)):
            port, name, narrow = file
            ports[port][name] = int(value)
            if narrow:
                basic[port][name] = int(value)
    if not ports:
        raise Unreadable("no line such as 'mlx5_0/ports/1/counters/symbol_error:0'")
    return Listing(tuple(Counters(port, ports[port], _full(basic[port])) for port in ports))


@lru_cache(maxsize=4096)  # like hosts have the same files
def _sysfs_file(path: str) -> tuple[str, str, bool] | None:
    """Its port, its counter, and whether that can fill up."""
    if not (found := SYSFS_FILE.search(path)):
        return None
    device, number, folder, name = found.groups()
    return port_name(device, int(number or 1)), name, folder == "counters" and name in BASIC_WIDTHS


def parse_ethtool(text: str) -> Listing[Counters]:
    # A queue's counters may have two colons, as in "[0]: rx_discards: 0".
    found = re.findall(r"^[ \t]*(\S.*): (\d{1,20})[ \t]*$", text, re.MULTILINE)
    if "NIC statistics:" not in text and not any(re.match(r"[rt]x_", name) for name, _ in found):
        raise Unreadable("no line such as 'rx_packets: 0'")
    return Listing((Counters("", {name: int(value) for name, value in found}),))


def parse_perfquery(text: str) -> Listing[Counters]:
    ports, cut_short = [], ""
    for heading, body in blocks(r"^[ \t]*# (Port.* counters: .*)", text):
        found = re.findall(r"^[ \t]*(\w+):\.+(\d{1,20})[ \t]*$", body, re.MULTILINE)
        values = {name: int(value) for name, value in found}
        place = re.search(r"Lid (\d{1,5}) port (\d{1,3})\b(?: \((.{0,200})\))?", heading)
        if not place:
            raise Unreadable(f"no LID and port in {heading!r}")
        extended = "extended" in heading
        if LAST_OF_PERFQUERY.get(heading.split()[0]) not in values and (
            not extended or "CounterSelect2" in body
        ):
            cut_short = f"perfquery's output for LID {place[1]} stops early"
        mask = re.search(r"CapMask2: 0x([0-9a-fA-F]+)", heading)
        if extended and not (mask and int(mask[1], 16) & 2):
            # The port has no extended error counters; older releases print zeros for them anyway.
            values = {name: values[name] for name in values if name.endswith(("Data", "Pkts"))}
        saturated = () if extended else _full(values)
        name = f"LID {place[1]} port {place[2]}"
        ports.append(Counters(name, values, saturated, int(place[1]), place[3] or ""))
    if not ports:
        raise Unreadable("no line such as '# Port counters: Lid 1 port 1'")
    return Listing(tuple(ports), cut_short)


def _full(values: dict[str, int]) -> tuple[str, ...]:
    return tuple(name for name, bits in BASIC_WIDTHS.items() if values.get(name) == 2**bits - 1)
