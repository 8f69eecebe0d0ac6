"""The checks that need no load, and the rails that they leave fit for it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from fabricprobe.engine.options import Target
from fabricprobe.engine.rails import build_rail, expected_gbps
from fabricprobe.inventory.hosts import fold
from fabricprobe.model.result import Check, Finding, PortRow
from fabricprobe.model.traffic import BANDWIDTH_TOOLS, Rail, Reading
from fabricprobe.probes.host import Host, Nic
from fabricprobe.rules import counters, links, pcie
from fabricprobe.rules.idle import why_busy
from fabricprobe.rules.shape import Layout, Seat, lay_out, most_common


@dataclass
class Survey:
    target: Target
    hosts: list[Host]
    layouts: list[Layout] = field(init=False)
    unfit: dict[Seat, str] = field(default_factory=dict)  # why a seat gets no load

    def __post_init__(self) -> None:
        listed = [host for host in self.hosts if host.nics or "ibstat" not in host.problems]
        self.layouts = lay_out(listed, self.target.inventory, self.target.profile.shape)

    def seats(self) -> Iterator[tuple[Layout, str, Seat]]:
        for layout in self.layouts:
            for name, seats in layout.rails.items():
                yield from ((layout, name, seat) for seat in seats)

    def active(self) -> Iterator[tuple[Layout, Seat, Nic]]:
        for layout, _, seat in self.seats():
            if seat.nic and seat.nic.state.active:
                yield layout, seat, seat.nic

    def check_links(self, check: Check) -> None:
        for host in self.hosts:
            for tool in ("ibstat", "sysfs"):
                if problem := host.problems.get(tool):
                    check.skip(host.name, None, problem)
        for layout in self.layouts:
            for name, seats in layout.rails.items():
                links.judge_rail(name, seats, check)
            for host in [] if layout.rails else layout.hosts:
                check.skip(host.name, None, "no RDMA port to test: is the driver loaded?")
            if layout.other_ports:
                hosts = fold(host.name for host in layout.hosts)
                check.left_out.append(
                    f"{', '.join(layout.other_ports)} on {hosts}: ignored, or not fabric ports"
                )
        for _, _, seat in self.seats():
            if links.judge_seat(seat):
                self.unfit[seat] = "its link is missing, down or degraded"
            elif "sysfs" in seat.host.problems:
                self.unfit[seat] = "its addresses could not be read"

    def check_verbs(self, check: Check) -> None:
        for layout in self.layouts:
            for seats in layout.rails.values():
                up = [seat for seat in seats if seat.nic and seat.nic.state.active]
                seen = {
                    seat: seat.host.verbs[seat.name] for seat in up if seat.name in seat.host.verbs
                }
                usual_mtu = most_common([port.active_mtu for port in seen.values()] or [0])
                for seat in up:
                    if seat in seen:
                        self._note(
                            links.judge_verbs(seat.host.name, seen[seat], usual_mtu), seat, check
                        )
                    elif problem := seat.host.problems.get("ibv_devinfo"):
                        check.skip(seat.host.name, None, problem)
                    else:
                        check.skip(
                            seat.host.name,
                            seat.name,
                            "ibv_devinfo does not list it: is its provider installed?",
                        )

    def check_ethernet(self, check: Check) -> None:
        for _, seat, nic in self.active():
            if nic.state.link_layer != "Ethernet":
                continue
            if link := seat.host.ethernet.get(nic.placement.netdev):
                self._note(links.judge_ethernet(seat.host.name, seat.name, link), seat, check)
            elif problem := seat.host.problems.get("ethtool"):
                check.skip(seat.host.name, None, problem)
            else:
                check.skip(
                    seat.host.name, seat.name, "it has no GID, so no network interface is known"
                )

    def check_pcie(self, check: Check) -> None:
        hidden = set()
        for layout, seat, nic in self.active():
            host, path = seat.host, nic.placement.pci_path
            if path:
                needs = expected_gbps(nic, layout)
                self._note(pcie.judge(host.name, seat.name, path, host.pci, needs), seat, check)
            if problem := host.problems.get("pcie"):
                check.skip(host.name, None, problem)
            elif not any(pcie.hops(path[:2], host.pci)):
                hidden.add(host.name)
        if hidden:
            check.left_out.append(f"PCIe links on {fold(hidden)}: hidden, as in a virtual machine")

    def check_idle(self, check: Check, own_job: str) -> None:
        rates: dict[Host, dict[str, float]] = {host: {} for host in self.hosts}
        for layout, seat, nic in self.active():
            rates[seat.host][seat.name] = expected_gbps(nic, layout)
        for host in self.hosts:
            if reason := why_busy(host, rates[host], self.target.profile, own_job):
                check.skip(host.name, None, f"{reason}, so it got no load")

    def check_counters(self, check: Check, lost: Collection[str]) -> None:
        for _, seat, nic in self.active():
            host = seat.host
            if host.name in lost:
                continue
            if problem := host.problems.get("counters"):
                check.skip(host.name, None, problem)
            else:
                before, after = host.snapshots[1], host.snapshots[-1]
                bits = nic.state.data_gbps * 1e9 * (after.clock_s - before.clock_s)
                allowed = bits * self.target.profile.limits.bit_error_rate
                counters.judge_growth(
                    host.name,
                    seat.name,
                    before.ports[seat.name],
                    after.ports[seat.name],
                    allowed,
                    check,
                )

    def rails(self, busy: set[str | None]) -> list[Rail]:
        rails = []
        for layout in self.layouts:
            for name, seats in layout.rails.items():
                if fit := [s for s in seats if s not in self.unfit and s.host.name not in busy]:
                    efficiency = self.target.profile.limits.pcie_efficiency
                    rails.append(
                        build_rail(
                            self.rail_name(layout, name),
                            fit,
                            layout,
                            self.target.inventory,
                            efficiency,
                        )
                    )
        return rails

    def port_rows(self, readings: Iterable[Reading]) -> tuple[PortRow, ...]:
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
                self.rail_name(layout, name),
                expected_gbps(seat.nic, layout) if seat.nic and seat.nic.state.active else None,
                max(seen[seat.host.name, seat.name, "send"], default=None),
                max(seen[seat.host.name, seat.name, "receive"], default=None),
                min(seen[seat.host.name, seat.name, "latency"], default=None),
            )
            for layout, name, seat in self.seats()
        )

    def rail_name(self, layout: Layout, name: str) -> str:
        return name if len(self.layouts) == 1 else f"{layout.name}/{name}"

    def _note(self, finding: Finding | None, seat: Seat, check: Check) -> None:
        if finding:
            check.findings.append(finding)
            if finding.severity == "fault":
                self.unfit.setdefault(seat, f"it failed the {check.name} check")
