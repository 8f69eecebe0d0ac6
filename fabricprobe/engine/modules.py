"""The modules at both ends of the tested links. Those in switches are read where it matters."""

import math
from collections.abc import Iterable, Sequence

from fabricprobe.engine.optics import HostOptics
from fabricprobe.engine.subnet_modules import MOST_MODULES
from fabricprobe.engine.wiring import Wiring
from fabricprobe.model.result import Check, Finding
from fabricprobe.model.topology import End, Topology
from fabricprobe.probes.counters import Counters
from fabricprobe.rules.optics import judge_module


class Modules:
    def __init__(self, wiring: Wiring) -> None:
        self.wiring, self.profile = wiring, wiring.target.profile
        self._hosts = HostOptics(wiring.visits, self.profile.deadlines.command_s)
        self._asked: set[End] | None = None

    def read_hosts(self, check: Check) -> dict[End, Counters]:
        """Gives the counters that were read with them."""
        seats, lost = self.wiring.seats.values(), self.wiring.visits.lost
        ports = [(seat.host, seat.nic) for seat in seats if seat.nic and seat.host.name not in lost]
        seen = self._hosts.read(ports, check)
        self.wiring.modules |= {end: module for end, (module, _) in seen.items() if module}
        return {end: counters for end, (_, counters) in seen.items() if counters}

    def judge(self, ends: Iterable[End], check: Check) -> None:
        for end in filter(self.wiring.judged.__contains__, ends):
            judge_module(end, self.wiring.modules[end], self.profile.limits, check)

    def read_switches(self, findings: Iterable[Finding], check: Check) -> None:
        """Reads and judges those on the links of these findings, and any that come with them."""
        wiring = self.wiring
        ends = [e for e in ends_of(findings, wiring.topology) if e.node in wiring.live.switches]
        # The next port may share a twin-port module, which only its serial number shows.
        ends += [twin for end in ends if (twin := _twin(end)) in wiring.live.link_at]
        if "optics" in self.profile.require:
            ends += sorted(e for e in wiring.judged if e.node in wiring.target.inventory.switch_os)
        self._read(ends, check)

    def watch(self, ends: Sequence[End], check: Check) -> None:
        """Reads those of switch ports that nothing suspects. In-band, only so many go at once."""
        if not ends:
            return
        in_band = sum(end.node not in self.wiring.target.inventory.switch_os for end in ends)
        calls = max(1, math.ceil(in_band / MOST_MODULES))
        for call in range(calls):  # each has some of every subnet
            self._read(some := ends[call::calls], check)
            if self.wiring.modules.keys().isdisjoint(some):
                break

    def _read(self, ends: Sequence[End], check: Check) -> None:
        wiring, known = self.wiring, self.wiring.modules

        def lit(end: End) -> bool:
            module = known.get(end)
            return bool(module and ("rx_dbm" in module.gauges or module.medium == "copper"))

        first, asked = self._asked is None, self._asked or set()
        suspects = dict.fromkeys(end for end in ends if end not in asked and not lit(end))
        self._asked = asked.union(suspects)
        for reader in wiring.readers if suspects or first else ():
            # Some come from saved files, and must not replace what was read just now.
            found = reader.modules(suspects, check).items()
            new = {end: module for end, module in found if end not in known or end in suspects}
            known |= new
            self.judge(new, check)


def ends_of(findings: Iterable[Finding], topology: Topology) -> list[End]:
    """Both ends of each link that these findings suspect, those of faults first."""
    ends: list[End] = []
    for finding in sorted(findings, key=lambda finding: finding.severity != "fault"):
        for suspect in finding.suspects:
            end = End(suspect.node or "", suspect.port or "")
            ends += [
                end,
                topology.peer(end) or End(suspect.peer_node or "", suspect.peer_port or ""),
            ]
    return [end for end in dict.fromkeys(ends) if all(end)]


def _twin(end: End) -> End:
    if not end.port.isdecimal():
        return end
    number = int(end.port)
    return End(end.node, str(number + 1 if number % 2 else number - 1))
