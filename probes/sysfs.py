"""Where each RDMA device sits: its PCIe path, its processors, and its addresses."""

import ipaddress
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from fabricprobe.probes import nccl_settings
from fabricprobe.probes.text import script

# Software devices have no `device` link of their own, so their network interface's is used.
COMMAND = script(
    "placement",
    f"""echo "ssh:$SSH_CONNECTION"; echo "host:$(uname -n)"
{nccl_settings.LINES}
ip -o address show up scope global 2>/dev/null
cd /sys/class/infiniband 2>/dev/null || exit 0
grep -sH . */device/local_cpulist */device/net/*/dev_port
grep -sHv '^0x[08]000$' */ports/*/pkeys/*
for i in '?' '??' '[12]??'; do
  grep -sHv ':0000:0000:0000:0000$' */ports/*/gids/$i
  grep -sH . */ports/*/gid_attrs/types/$i */ports/*/gid_attrs/ndevs/$i
done
for d in *; do
  link=/sys/class/infiniband/$d/device
  [ ! -e "$link" ] && [ -e "$d/parent" ] && read -r n <"$d/parent" && link=/sys/class/net/$n/device
  (cd -P "$link" 2>/dev/null && echo "$d/path:$PWD")
done
exit 0""",
)
PCI_ADDRESS = r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
GID, PKEY = re.compile(r"(?:[0-9a-f]{4}:){7}[0-9a-f]{4}"), re.compile(r"0x[0-9a-f]{4}")
NETDEV = re.compile(r"\w[\w.@-]*")


class Gid(NamedTuple):
    """Sorted, the one that routes best is first: RoCE v2, then IPv4, IPv6 and link-local."""

    version_1: bool
    link_local: bool
    ipv6: bool
    address: str

    @property
    def kind(self) -> str:
        """Two ports can talk only if theirs are of one kind."""
        family = "link-local" if self.link_local else "IPv6" if self.ipv6 else "IPv4"
        return f"RoCE {'v1' if self.version_1 else 'v2'}, {family}"


@dataclass(frozen=True, slots=True)
class Placement:
    pci_path: tuple[str, ...] = ()  # from the card up to the root port
    folder: str = ""  # the card's own, under /sys/devices
    cpus: str = ""
    netdev: str = ""
    gid_index: int | None = None
    address: str = ""
    subnet: str = ""
    gids: dict[int, Gid] = field(default_factory=dict)  # RoCE only; by index, as are the keys
    pkeys: dict[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class HostFiles:
    host_address: str = ""
    files: dict[str, str] = field(default_factory=dict)
    gids: dict[str, dict[int, str]] = field(default_factory=dict)
    interfaces: dict[str, list[str]] = field(default_factory=dict)
    pkeys: dict[str, dict[int, int]] = field(default_factory=dict)

    def placement(self, device: str, number: int, link_layer: str) -> Placement:
        port = f"{device}/ports/{number}"
        gid_index, address, netdev = None, "", ""
        gids = self._gids(port) if link_layer == "Ethernet" else {}
        if gids:
            gid_index = min(gids, key=lambda index: (gids[index][:3], index))
            address = gids[gid_index].address
            netdev = self.files.get(f"{port}/gid_attrs/ndevs/{gid_index}", "")
        elif link_layer != "Ethernet":
            for name, addresses in self.interfaces.items():
                if self.files.get(f"{device}/device/net/{name}/dev_port") == str(number - 1):
                    netdev, address = name, addresses[0].partition("/")[0]
        folder = self.files.get(f"{device}/path", "")
        own = (text for text in self.interfaces.get(netdev, []) if text.startswith(f"{address}/"))
        return Placement(
            pci_path=tuple(re.findall(PCI_ADDRESS, folder)[::-1]),
            folder=folder,
            cpus=self.files.get(f"{device}/device/local_cpulist", ""),
            netdev=netdev if NETDEV.fullmatch(netdev) else "",
            gid_index=gid_index,
            address=address,
            subnet=next((str(ipaddress.ip_network(text, strict=False)) for text in own), ""),
            gids=gids,
            pkeys=self.pkeys.get(port, {}),
        )

    def _gids(self, port: str) -> dict[int, Gid]:
        gids = {}
        for index, text in self.gids.get(port, {}).items():
            gid = ipaddress.IPv6Address(int(text.replace(":", ""), 16))
            version_1 = "v2" not in self.files.get(f"{port}/gid_attrs/types/{index}", "")
            link_local = text.startswith("fe80")
            ipv4 = gid.ipv4_mapped
            gids[index] = Gid(
                version_1, link_local, not ipv4, "" if link_local else str(ipv4 or gid)
            )
        return gids


def parse(text: str) -> HostFiles:
    files = dict(re.findall(r"\n([^\s:]+):(.*)", f"\n{text}"))
    gids: dict[str, dict[int, str]] = defaultdict(dict)
    pkeys: dict[str, dict[int, int]] = defaultdict(dict)
    for path, value in files.items():
        table, _, index = path.rpartition("/")
        if index.isdecimal() and len(index) <= 5:
            if table.endswith("/gids") and GID.fullmatch(value):
                gids[table.removesuffix("/gids")][int(index)] = value
            elif table.endswith("/pkeys") and PKEY.fullmatch(value):
                pkeys[table.removesuffix("/pkeys")][int(index)] = int(value, 16)
    interfaces: dict[str, list[str]] = defaultdict(list)
    for name, address in re.findall(r"\n\d+: (\S+) +inet6? ([0-9a-f.:]+/\d+)", f"\n{text}"):
        interfaces[name].append(address)
    # The name given to ssh may be an alias that other nodes cannot resolve; this address is real.
    login = re.fullmatch(r"\S+ \d+ ((?!127\.)[\d.]+) \d+", files.get("ssh", ""))
    return HostFiles(login[1] if login else "", files, gids, interfaces, pkeys)
