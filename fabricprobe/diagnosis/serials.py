"""What serial numbers say of which ports share a part."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from fabricprobe.model.topology import End
from fabricprobe.probes.optics import Module

MOST_PORTS = 8  # a module has at most eight lanes
USUAL_PORTS = 4
PLACEHOLDER = re.compile(
    r"\W*|(.)\1*|n/?a|none|null|unknown|unspecified|default|not? .*|<.*>|0?12345\d*", re.IGNORECASE
)


def serial_of(module: Module | None) -> str:
    serial = module.serial.strip() if module else ""
    return "" if not serial or PLACEHOLDER.fullmatch(serial) else serial


def same_cable(near: End, far: End, modules: Mapping[End, Module]) -> bool:
    serial = serial_of(modules.get(near))
    if not serial or serial != serial_of(modules.get(far)):
        return False
    return sum(module.serial.strip() == serial for module in modules.values()) <= 2 * MOST_PORTS


def shared_parts(modules: Mapping[End, Module]) -> dict[End, tuple[End, ...]]:
    """For each port, the other ports of its node that go down when its module is pulled."""
    groups: dict[tuple[str, str, str], list[End]] = defaultdict(list)
    for end, module in modules.items():
        if serial := serial_of(module):
            groups[end.node, serial, module.part].append(end)
    everywhere = Counter(serial for (_, serial, _), ends in groups.items() for _ in ends)
    on_node = Counter(node for node, _, _ in groups)
    shared: dict[End, tuple[End, ...]] = dict.fromkeys(modules, ())
    for (node, serial, _), ends in groups.items():
        # Some makers and some switches give every module the same number.
        most = USUAL_PORTS if on_node[node] == 1 else MOST_PORTS
        if 1 < len(ends) <= most and everywhere[serial] <= 2 * MOST_PORTS:
            shared |= {end: tuple(other for other in ends if other != end) for end in ends}
    return shared
