"""Where each RDMA device sits: its PCIe path, its processors, and its addresses."""

import ipaddress
import re
from collections import defaultdict
from dataclasses import dataclass, field

from fabricprobe.probes.text import script

# Software devices have no `device` link of their own, so their network interface's is used.
COMMAND = script(
    "placement",
    """echo "ssh:$SSH_CONNECTION"; echo "host:$(uname -n)"
ip -o address show up scope global 2>/dev/null
cd /sys/class/infiniband 2>/dev/null || exit 0
grep -sH . */device/local_cpulist */device/net/*/dev_port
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
NETDEV = re.compile(r"\w[\w.@-]*")


@dataclass(frozen=True, slots=True)
class Placement:
    pci_path: tuple[str, ...] = ()  # from the card up to the root port
    folder: str = ""  # the card's own, under /sys/devices
    cpus: str = ""
    netdev: str = ""
    gid_index: int | None = None
    address: str = ""
    subnet: str = ""


@dataclass(frozen=True)
class HostFiles:
    host_address: str = ""
    files: dict[str, str] = field(default_factory=dict)
    gids: dict[str, dict[int, str]] = field(default_factory=dict)
    interfaces: dict[str, list[str]] = field(default_factory=dict)

    def placement(self, device: str, number: int, link_layer: str) -> Placement:
        port = f"{device}/ports/{number}"
        gid_index, address, netdev = None, "", ""
        if link_layer == "Ethernet":
            gid_index, address = self._best_gid(port)
            netdev = self.files.get(f"{port}/gid_attrs/ndevs/{gid_index}", "")
        else:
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
            subnet=next((str(ipaddress.ip_interface(text).network) for text in own), ""),
        )

    def _best_gid(self, port: str) -> tuple[int | None, str]:
        """The one that routes best: RoCE v2 before v1, then IPv4, global IPv6 and link-local."""
        ranked = []
        for index, text in self.gids.get(port, {}).items():
            gid = ipaddress.IPv6Address(text)
            version_1 = "v2" not in self.files.get(f"{port}/gid_attrs/types/{index}", "")
            link_local = text.startswith("fe80")
            address = "" if link_local else str(gid.ipv4_mapped or gid)
            ranked.append((version_1, link_local, gid.ipv4_mapped is None, index, address))
        return min(ranked)[3:] if ranked else (None, "")


def parse(text: str) -> HostFiles:
    files = dict(re.findall(r"^([^\s:]+):(.*)", text, re.MULTILINE))
    gids: dict[str, dict[int, str]] = defaultdict(dict)
    gid_line = r"^(\S+)/gids/(\d+):((?:[0-9a-f]{4}:){7}[0-9a-f]{4})$"
    for port, index, gid in re.findall(gid_line, text, re.MULTILINE):
        gids[port][int(index)] = gid
    interfaces: dict[str, list[str]] = defaultdict(list)
    for name, address in re.findall(r"^\d+: (\S+) +inet6? ([0-9a-f.:]+/\d+)", text, re.MULTILINE):
        interfaces[name].append(address)
    # The name given to ssh may be an alias that other nodes cannot resolve; this address is real.
    login = re.fullmatch(r"\S+ \d+ ((?!127\.)[\d.]+) \d+", files.get("ssh", ""))
    return HostFiles(login[1] if login else "", files, gids, interfaces)
