"""The checks that send traffic, and which ports each of them may use."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from fabricprobe.engine.incast import run_incast
from fabricprobe.engine.investigation import Investigation
from fabricprobe.engine.uplinks import UNKNOWN, Uplinks
from fabricprobe.engine.wiring import Wiring
from fabricprobe.model.result import Check
from fabricprobe.model.topology import End
from fabricprobe.model.traffic import BANDWIDTH_TOOLS, Port, Rail
from fabricprobe.probes import efa, qperf
from fabricprobe.probes.counters import Counters
from fabricprobe.probes.host import Host

NO_ADDRESS = "ping and rping on InfiniBand ports with no IP address"
NO_IP_ON_EFA = "ping and rping on EFA devices, which have no IP address and no RDMA CM"
LONE = "it has no partner, so it got a loopback test and its wires were not tested"
SHARED = "; its leaf's uplinks carry other traffic, and --shared-uplinks would cross them"


class Loads:
    def __init__(self, wiring: Wiring, rails: list[Rail], pattern: str) -> None:
        self.wiring, self.rails, self.pattern = wiring, rails, pattern
        self.visits, self.profile = wiring.visits, wiring.target.profile
        self.investigations: dict[str, Investigation] = {}
        self.other_rounds: list[int] = []
        self.retired: set[Port] = set()  # found bad in a later load, or no longer ours to load
        self._problems = {host.name: host.problems for host in wiring.survey.hosts}

    @cached_property
    def uplinks(self) -> Uplinks:
        return self._uplinks()

    def uplinks_afresh(self) -> Uplinks:
        """With nothing proven, and with other people's traffic looked for again."""
        self.wiring.meter.restart(self.wiring.live.switches)
        return self._uplinks()

    def _uplinks(self) -> Uplinks:
        wiring, share = self.wiring, self.wiring.target.shared_uplinks
        return Uplinks(wiring.live, self.rails, self.profile, wiring.meter, share)

    @property
    def rounds(self) -> list[int]:
        """The seconds of each round of bandwidth flows."""
        found = self.investigations.get("bandwidth")
        return [self.profile.traffic.seconds] * (found.rounds if found else 0) + self.other_rounds

    @property
    def has_roce(self) -> bool:
        return any(port.gid_index is not None for rail in self.rails for port in rail.ports)

    def reach(self, check: Check, tool: str) -> None:
        unaddressed = [port for rail in self.rails for port in rail.ports if not port.address]
        for port in unaddressed:
            if port.gid_index is None:
                check.left_out = [NO_IP_ON_EFA if isinstance(port, efa.EfaPort) else NO_ADDRESS]
            else:
                check.skip(port.node, port.name, "it has no IP address")
        self._ring(check, tool, self._usable(check, [tool], unaddressed))

    def ibping(self, check: Check) -> None:
        """For the ports that ping cannot reach. It needs the same rights as asking the switches."""
        ports = [port for rail in self.rails for port in rail.ports]
        lids = self.wiring.live.lids
        without = [port for port in ports if port.address or port.end not in lids]
        tried = Check(check.name)
        self._ring(tried, "ibping", self._usable(tried, [], without))
        check.findings += tried.findings
        if tried.untested:
            check.left_out.append(f"ibping on some ports: {tried.untested[0].reason}")

    def bandwidth(self, check: Check) -> None:
        rails = self._usable(check, BANDWIDTH_TOOLS, self._silent)
        for port in self._silent:
            check.skip(port.node, port.name, "not loaded: it answers neither ping nor rping")
        for seat, reason in self.wiring.survey.unfit.items():
            check.skip(seat.host.name, seat.name, f"not loaded: {reason}")
        lone = {rail.ports[0] for rail in rails if len(rail.ports) == 1}
        rails = self.uplinks.apart(rails)
        for rail in rails:
            if len(rail.ports) == 1:
                (port,) = rail.ports
                check.skip(port.node, port.name, LONE if port in lone else LONE + SHARED)
            elif not self.uplinks.covers(rail):
                check.leave_out(UNKNOWN, "uplinks" in self.profile.require)
        self._investigate(check, rails, BANDWIDTH_TOOLS, self.pattern)
        self._name_lately_dead(check)

    def latency(self, check: Check, slow_too: bool) -> None:
        without = {*self._silent, *self.retired, *(() if slow_too else self.blamed("bandwidth"))}
        problems = self._problems.values()
        stand_in = all("ib_write_lat" in p and "qperf" not in p for p in problems)
        tool = "qperf" if stand_in else "ib_write_lat"
        for port in (port for rail in self.rails for port in rail.ports) if stand_in else ():
            if reason := qperf.cannot_use(port):
                check.skip(port.node, port.name, reason)
                without.add(port)
        # Other people's traffic on an uplink would count as our ports' latency.
        rails = self.uplinks.apart(self._usable(check, [tool], without))
        self._investigate(check, rails, [tool], "ring")
        self._name_lately_dead(check)

    def incast(self, check: Check, read_counters: Callable[[], dict[End, Counters]]) -> None:
        loads = self.investigations["bandwidth"]
        rails = [
            Rail(case.rail.name, tuple(p for p in case.sound(loads.tools) if p not in self.retired))
            for case in loads.cases
        ]
        self.other_rounds += [self.profile.traffic.seconds] * run_incast(
            self.visits, self.profile, rails, read_counters, self.wiring.topology, check
        )

    def keep_to(self, hosts: Iterable[Host]) -> None:
        """Minutes may have passed since the others were seen to be idle."""
        names = {host.name for host in hosts}
        self.retired.update(p for rail in self.rails for p in rail.ports if p.node not in names)

    def sound(self) -> list[Rail]:
        bad = {*self._silent, *self.blamed("bandwidth"), *self.retired}
        return self.uplinks.apart(self._usable(Check(""), [], bad))

    def blamed(self, name: str) -> set[Port]:
        cases = self.investigations[name].cases if name in self.investigations else []
        return {port for case in cases for port in case.blamed}

    @cached_property
    def _silent(self) -> list[Port]:
        """RoCE ports that answer neither ping nor rping, and would only make perftest wait."""
        silent = self.blamed("ping") & self.blamed("rping")
        ports = (port for rail in self.rails for port in rail.ports)
        return [port for port in ports if port in silent and port.gid_index is not None]

    def _name_lately_dead(self, check: Check) -> None:
        """Where perftest's two ends meet over the rail itself, a link that has died since rping
        only keeps it from starting, as a firewall would. Another rping tells the two apart."""
        stuck = {
            port
            for case in self.investigations[check.name].cases
            if any(port.host_address == port.address for port in case.untestable)
            for port in case.rail.ports
            if port.address
        }
        stuck -= self.blamed("rping") | self.blamed(check.name)
        if not stuck:
            return
        others = (port for rail in self.rails for port in rail.ports if port not in stuck)
        again = Check("rping again")
        try:
            self._ring(again, "rping", self.uplinks.apart(self._usable(again, ["rping"], others)))
        finally:
            check.findings += again.findings
        self.retired |= self.blamed(again.name)

    def _ring(self, check: Check, tool: str, rails: Iterable[Rail]) -> None:
        self._investigate(check, [rail for rail in rails if len(rail.ports) > 1], [tool], "ring")

    def _usable(self, check: Check, tools: Sequence[str], without: Iterable[Port]) -> list[Rail]:
        excused = set(without)

        def usable(port: Port) -> bool:
            if port.node in self.visits.lost or port in excused:
                return False
            problems = self._problems[port.node]
            lacking = [problems[tool] for tool in tools if tool in problems]
            if lacking:
                check.skip(port.node, None, lacking[0])
            return not lacking

        rails = (Rail(rail.name, tuple(filter(usable, rail.ports))) for rail in self.rails)
        return [rail for rail in rails if rail.ports]

    def _investigate(
        self,
        check: Check,
        rails: Sequence[Rail],
        tools: Sequence[str],
        pattern: str,
    ) -> None:
        found = Investigation(self.visits, self.profile, rails, tools, self.uplinks)
        self.investigations[check.name] = found
        found.run(pattern, check)
