"""A sweep looks everywhere, then loads the idle hosts in batches, the longest untested first."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from fabricprobe.actions.scheduler import SchedulerError
from fabricprobe.engine.acceptance import Acceptance
from fabricprobe.engine.holding import ADVICE, Holder, OutOfTime
from fabricprobe.engine.loads import LONE, Loads
from fabricprobe.engine.options import Target
from fabricprobe.engine.visits import Progress
from fabricprobe.inventory.hosts import fold
from fabricprobe.model.lanes import together
from fabricprobe.model.result import Check, Result
from fabricprobe.model.topology import End
from fabricprobe.probes.host import Host
from fabricprobe.rules import coverage

SPENT = "the time budget was spent"
CUT_OFF = "still in doubt when the run was interrupted"


@dataclass(frozen=True)
class Night:
    last_loaded: Mapping[End, str]
    scheduler: str | None = None
    budget_s: float | None = None
    batch_nodes: int | None = None


class Sweep(Acceptance):
    command = "sweep"

    def __init__(
        self,
        night: Night,
        target: Target,
        pattern: str = "cover",
        folder: Path | None = None,
        progress: Progress | None = None,
    ) -> None:
        super().__init__(target, pattern, folder, progress)
        self._settings = settings = target.profile.sweep
        self._budget_s = night.budget_s or 60 * settings.budget_minutes
        self._batch_nodes = max(2, night.batch_nodes or settings.batch_nodes)
        self._ages = coverage.Ages(night.last_loaded, self.started_at)
        self._holder = Holder(target, self._looker, night.scheduler)
        self._watched = False

    def load(self) -> Check:
        self.look()
        beside = [self.switch_optics] if "switch_optics" in self.ahead else []
        together(partial(self._once, "load", self._load_batches), *beside)
        return self.checks["load"]

    def switch_optics(self) -> Check:
        """Adds to the optics check."""
        check = self.optics()
        if not self._watched:
            self._watched = True
            self._fill(check, self._watch_in_band)
        return check

    def coverage(self) -> Check:
        def judge(check: Check) -> None:
            self.load()
            ports = (row for row in self._port_rows() if row.loaded)
            self._ages.loaded([End(row.node, row.port) for row in ports])
            uplinks = (row for row in self._uplink_rows() if row.loaded)
            self._ages.loaded([end for row in uplinks for end in row.ends])
            days, required = self._settings.max_age_days, "uplinks" in self.target.profile.require
            coverage.judge_links(self._fit_ends, self._ages, days, self._holder.refused, check)
            coverage.judge_uplinks(self._uplink_ends, self._ages, days, required, check)

        return self._once("coverage", judge)

    def result(self, left_out: Iterable[str] = ()) -> Result:
        result = super().result(left_out)
        if "coverage" not in self.checks:
            return result
        kinds = {"host links": list(self._wiring.seats), "uplinks": self._uplink_ends}
        table = coverage.table(kinds, self._ages, self._settings.max_age_days)
        return replace(result, tables=(table,))

    def _load_batches(self, check: Check) -> None:
        holder, busy = self._holder, dict(self._survey.busy())
        holder.refused |= busy
        age: dict[str, float] = {}
        for end in self._fit_ends:
            age[end.node] = max(age.get(end.node, 0), self._ages.of(end))
        idle = [host for host in self._survey.hosts if host.name in age and host.name not in busy]
        try:
            # Whole days, so that the hosts of one leaf, which were loaded together, stay together.
            waiting = sorted(holder.free(idle), key=lambda host: -min(age[host.name], 1e6) // 1)
            for batch in _batches(waiting, self._batch_nodes):
                if (left_s := self._budget_s - holder.clock_s) <= 0:
                    holder.refused |= {host.name: SPENT for host in batch}
                    continue
                with holder.take(batch, min(left_s, self._settings.batch_s)) as ours:
                    self._load_batch(ours)
        except SchedulerError as error:
            check.skip(None, None, ADVICE.format(error))
        for reason in dict.fromkeys(holder.refused.values()):
            hosts = fold(host for host, why in holder.refused.items() if why == reason)
            check.left_out.append(f"load on {hosts}: {reason}")

    def _load_batch(self, hosts: list[Host]) -> None:
        if len(hosts) < 2:
            return
        names = {host.name for host in hosts}
        others = {host.name for host in self._survey.hosts} - names
        loads = self._loads_without(others, self.checks.setdefault("job", Check("job")))
        if self._all_loads[1:]:  # or the last batch's traffic would pass for other people's
            loads.uplinks = loads.uplinks_afresh()
        checks = {name: Check(name) for name in ("ping", "ibping", "rping", "bandwidth", "latency")}
        try:
            loads.reach(checks["ping"], "ping")
            loads.ibping(checks["ibping"])
            loads.reach(checks["rping"], "rping")
            loads.bandwidth(checks["bandwidth"])
            loads.latency(checks["latency"], checks["bandwidth"].verdict != "fault")
        except OutOfTime:
            self._holder.refused |= dict.fromkeys(names, f"{SPENT} in mid-test")
        finally:
            for check in checks.values():
                self._add(check, loads)

    def _add(self, batch: Check, loads: Loads) -> None:
        """A port that simply got no load is left to the age of its last one."""
        found = loads.investigations.get("bandwidth")
        bad = (reading for case in found.cases for reading in case.ledger.bad) if found else ()
        doubted = {port.end for reading in bad for port, _ in reading.flow.ends}
        check = self.checks.setdefault(batch.name, Check(batch.name))
        check.findings += batch.findings
        check.left_out += batch.left_out
        for gap in batch.untested:
            if gap.reason != CUT_OFF and not gap.reason.startswith(LONE):
                check.untested.append(gap)
            elif (gap.node, gap.port) in doubted and gap.reason == CUT_OFF:
                check.skip(gap.node, gap.port, f"still in doubt when {SPENT}")
        self._settle(check)

    def _watched_modules(self) -> list[End]:
        return [end for end in self._switch_ends if end.node in self.target.inventory.switch_os]

    def _watch_in_band(self, check: Check) -> None:
        """An InfiniBand switch takes seconds over each, so large fabrics take turns by the day."""
        ends = [end for end in self._switch_ends if end.node not in self.target.inventory.switch_os]
        if (turns := math.ceil(len(ends) / self._settings.switch_modules)) > 1:
            check.left_out.append(
                f"the light at most switch ports: each is read every {turns} days"
            )
            # Every so-many-th, so that all subnets are asked at once.
            ends = ends[self.started_at.toordinal() % turns :: turns]
        self._growth.modules.watch(ends, check)

    @cached_property
    def _switch_ends(self) -> list[End]:
        return sorted(self._wiring.judged - self._wiring.seats.keys())

    @cached_property
    def _fit_ends(self) -> list[End]:
        return [end for end, seat in self._wiring.seats.items() if seat not in self._survey.unfit]

    @cached_property
    def _uplink_ends(self) -> list[End]:
        """Each by its lower end."""
        wiring, tier = self._wiring, self._wiring.live.tiers(self._wiring.leaf_of().values())
        trunks = (link for link in wiring.live.links if link.a.node in tier and link.b.node in tier)
        ends = (min(link.a, link.b, key=lambda end: tier[end.node]) for link in trunks)
        return [end for end in ends if end in wiring.judged]


def _batches(hosts: list[Host], size: int) -> list[list[Host]]:
    batches = [hosts[first : first + size] for first in range(0, len(hosts), size)]
    if len(batches) > 1 and len(batches[-1]) == 1:  # it needs a partner
        batches[-1].append(batches[-2][-1])
    return batches
