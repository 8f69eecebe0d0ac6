"""Every counter on every tested link, read before the load and after it."""

from collections.abc import Callable, Collection
from functools import cached_property

from fabricprobe.engine.look import Looker
from fabricprobe.engine.modules import Modules
from fabricprobe.engine.wiring import Wiring
from fabricprobe.model.lanes import together
from fabricprobe.model.result import Check
from fabricprobe.model.topology import End
from fabricprobe.probes.counters import Counters
from fabricprobe.rules import counters, efa, optics
from fabricprobe.rules.lossless import judge_lossless, judge_storm

Readings = dict[End, Counters]


class Growth:
    def __init__(self, wiring: Wiring, looker: Looker) -> None:
        self.wiring, self.looker, self.survey = wiring, looker, wiring.survey
        self.modules = Modules(wiring)
        self.limits = wiring.target.profile.limits
        self._switch_gaps = Check("switches")
        self._switches_before: Readings = {}
        self._module_gaps = Check("optics")
        self._modules_before: Readings | None = None
        self._again: Readings = {}

    def start_switches(self) -> None:
        self._switches_before = self.wiring.switch_counters(self._switch_gaps)

    def start_modules(self) -> None:
        if self._modules_before is None:
            self._modules_before = self.modules.read_hosts(self._module_gaps)

    def check_modules(self, check: Check) -> None:
        self.start_modules()
        self.modules.judge(list(self.wiring.modules), check)
        check.untested += self._module_gaps.untested
        check.left_out += self._module_gaps.left_out

    def read_now(self, at: Collection[End] | None = None) -> Readings:
        """Hosts' and switches' counters together, for a test that wants its own two readings."""
        self.looker.read_counters(self.survey.hosts)
        return self._of_hosts(-1) | self.wiring.switch_counters(Check(""), at)

    def check_hosts(self, check: Check) -> None:
        self.survey.skip_unlisted(check)
        of_hosts, earlier, modules = self._hosts_after, self._modules_before or {}, Readings()
        together(
            lambda: modules.update(self.modules.read_hosts(check) if earlier else {}),
            lambda: self._switches_after,
        )
        before, after = self._of_hosts(1) | self._switches_before, of_hosts | self._switches_after
        for _, seat, _ in self.survey.active():
            end, host = End(seat.host.name, seat.name), seat.host
            if host.name in self.wiring.visits.lost:
                continue
            if problem := host.problems.get("counters"):
                check.skip(host.name, None, problem)
                continue
            if seat.link_layer == "EFA":
                efa.judge_growth(*end, before[end], after[end], check)
                continue
            if end in modules and end in earlier:
                before[end] |= earlier[end]
                after[end] |= modules[end]
            seconds = host.snapshots[-1].clock_s - host.snapshots[1].clock_s
            self.judge(end, before, after, self._allowed(end, seconds), check)

    def check_switches(self, check: Check) -> None:
        _ = self._hosts_after
        seconds = self._seconds()
        for end, after in self._switches_after.items():
            if end in self._switches_before:
                readings = self._switches_before, self._switches_after
                self.judge(end, *readings, self._allowed(end, seconds), check)
            judge_storm(end, after, check)
        check.untested += self._switch_gaps.untested
        check.left_out += self._switch_gaps.left_out
        if not self._switches_before and not check.untested:
            check.left_out.append("the switches' counters: no switch could be asked")

    def check_lossless(self, damaged: Collection[End], check: Check) -> None:
        before = self._of_hosts(1) | self._switches_before
        after = self._hosts_after | self._switches_after
        grown = {end: counters.growth(before[end], after[end]) for end in after if end in before}
        judge_lossless(grown, self.wiring.topology, damaged, check)

    def check_again(self, ends: Collection[End], load: Callable[[], bool], check: Check) -> None:
        """The growth at these ends over one more load, if that can be made."""
        before = self._hosts_after | self._switches_after
        started = self._seconds()
        if load():
            after = self._again = self.read_now(ends)
            seconds = self._seconds() - started
            for end in (end for end in ends if end in before and end in after):
                self.judge(end, before, after, self._allowed(end, seconds), check)

    def latest(self) -> Readings:
        """The last totals that were read, with no new visit."""
        switches = self._switches_after if "_switches_after" in vars(self) else {}
        return self._of_hosts(-1) | self._switches_before | switches | self._again

    def _seconds(self) -> float:
        """From the first reading to the last, by the hosts' clocks."""
        taken = (host.snapshots for host in self.survey.hosts)
        return max((s[-1].clock_s - s[1].clock_s for s in taken if s[1:]), default=0)

    def judge(
        self, end: End, before: Readings, after: Readings, allowed: float, check: Check
    ) -> None:
        """The readings also have its peer's counters, where those are known."""
        peer = self.wiring.topology.peer(end) or End("", "")
        old, new = before.get(peer), after.get(peer)
        at_peer = counters.growth(old, new, {"tx_errors"}) if old and new else {}
        passed_on = at_peer.get("tx_errors")
        counters.judge_growth(*end, before[end], after[end], allowed, check, passed_on)
        optics.judge_margin(end, before[end], after[end], self.limits, check)

    def _allowed(self, end: End, seconds: float) -> float:
        return self.gbps(end) * 1e9 * seconds * self.limits.bit_error_rate

    def gbps(self, end: End) -> float:
        if (seat := self.wiring.seats.get(end)) and seat.nic:
            return seat.nic.state.data_gbps
        link = self.wiring.topology.link_at.get(end)
        return (link.gbps if link else 0) or self._fastest_gbps

    @cached_property
    def _fastest_gbps(self) -> float:
        return max((nic.state.data_gbps for _, _, nic in self.survey.active()), default=0)

    def _of_hosts(self, snapshot: int) -> Readings:
        return {
            End(seat.host.name, seat.name): seat.host.snapshots[snapshot].ports[seat.name]
            for _, seat, _ in self.survey.active()
            if seat.host.snapshots[1:]
        }

    @cached_property
    def _hosts_after(self) -> Readings:
        self.looker.read_counters(self.survey.hosts)
        return self._of_hosts(-1)

    @cached_property
    def _switches_after(self) -> Readings:
        return self.wiring.switch_counters(self._switch_gaps) if self._switches_before else {}
