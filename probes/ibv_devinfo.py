"""ibv_devinfo: the ports as the verbs library, and so a job, sees them."""

import re
from dataclasses import dataclass

from fabricprobe.probes.text import Listing, Unreadable, blocks, fields, port_name

COMMAND = ("ibv_devinfo",)
LINK_LAYERS = ("InfiniBand", "Ethernet", "Unspecified", "Unknown")


@dataclass(frozen=True, slots=True)
class VerbsPort:
    name: str
    device: str
    firmware: str
    transport: str  # says InfiniBand on RoCE too; link_layer tells them apart
    state: str
    active_mtu: int
    lid: int
    sm_lid: int
    link_layer: str


def parse(text: str) -> Listing[VerbsPort]:
    adapters = blocks(r"^[ \t]*hca_id:[ \t]*(\S+)", text)
    if not adapters:
        raise Unreadable("no line such as 'hca_id: mlx5_0'")
    ports = []
    failed = re.search(r"Failed to (?:open|query) .*", text)
    cut_short = f"ibv_devinfo said: {failed[0]}" if failed else ""
    for device, body in adapters:
        card = fields(body)
        whole = [
            _port(device, card, int(number), values)
            for number, port in blocks(r"^[ \t]*port:[ \t]*(\d{1,3})", body)
            if (values := fields(port)).get("link_layer") in LINK_LAYERS
        ]
        if not whole or card.get("phys_port_cnt") != str(len(whole)):
            cut_short = cut_short or f"ibv_devinfo's output stops inside {device}"
        ports += whole
    return Listing(tuple(ports), cut_short)


def _port(device: str, card: dict[str, str], number: int, port: dict[str, str]) -> VerbsPort:
    try:
        return VerbsPort(
            name=port_name(device, number),
            device=device,
            firmware=card.get("fw_ver", ""),
            transport=card.get("transport", "").partition(" ")[0],
            state=port["state"].partition(" ")[0],
            active_mtu=int(port["active_mtu"].partition(" ")[0]),
            lid=int(port["port_lid"]),
            sm_lid=int(port["sm_lid"]),
            link_layer=port["link_layer"],
        )
    except (KeyError, ValueError) as error:
        raise Unreadable(f"port {number} of {device} lacks or garbles a line: {error}") from None
