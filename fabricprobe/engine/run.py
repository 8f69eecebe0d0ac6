"""What a run holds while its checks are made, and the Result that it gives."""

import platform
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from fabricprobe import __version__
from fabricprobe.diagnosis.units import Units
from fabricprobe.engine.advice import as_last_verified
from fabricprobe.engine.ends import end_rows
from fabricprobe.engine.growth import Growth
from fabricprobe.engine.loads import Loads
from fabricprobe.engine.look import Looker
from fabricprobe.engine.options import Target
from fabricprobe.engine.rails import build_rails, job_settings, port_rows
from fabricprobe.engine.sign_off import limits_of, versions_of
from fabricprobe.engine.survey import Survey
from fabricprobe.engine.visits import Progress, Visits
from fabricprobe.engine.wiring import Wiring
from fabricprobe.inventory.hosts import fold
from fabricprobe.model.result import Check, Finding, PortRow, Result, Timing, UplinkRow
from fabricprobe.model.steps import Output, Step
from fabricprobe.probes.accelerator import Accelerator

if TYPE_CHECKING:
    from fabricprobe.history.known import Repair
    from fabricprobe.history.store import History


class Run:
    command = "accept"
    repair: "Repair | None" = None  # what a `verify` has proven, once it is reviewed

    def __init__(
        self,
        target: Target,
        pattern: str = "cover",
        folder: Path | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.target, self.pattern = target, pattern
        self.checks: dict[str, Check] = {}
        self.started_at = (target.started or datetime.now()).astimezone()
        self._started = time.monotonic()
        self._visits = Visits(target.cluster, folder, progress)
        self._looker = Looker(self._visits, target.profile.deadlines.command_s)
        self._all_loads: list[Loads] = []
        self._accelerators: dict[str, tuple[Accelerator, ...]] = {}

    def access(self) -> Check:
        """Made afresh each time, since a host can be lost at any point."""
        scope = self._wiring.scope
        check = self._visits.access()
        scope.confine(check)
        return check

    def diagnosis(self) -> Check:
        """The faults that all the evidence so far shows, though no one check may."""
        return _diagnosis(self._named())

    def run(self, *argv: str) -> dict[str, Output]:
        """Runs a site's own command on every host that answers."""
        timeout_s = self.target.profile.deadlines.command_s
        steps = [Step(host.name, argv[0], argv, timeout_s) for host in self._survey.hosts]
        outputs = self._visits.run(f"Running {argv[0]}", steps)
        return {output.step.host: output for output in outputs if output.ending != "lost"}

    def close(self) -> None:
        self._visits.close()

    def result(self, left_out: Iterable[str] = ()) -> Result:
        surveyed = "_survey" in vars(self)
        first = [self.access()] if surveyed else [self._visits.access()] * bool(self._visits.lost)
        named = self._named() if surveyed else self._findings()
        ports = self._port_rows() if surveyed else ()
        uplinks = self._uplink_rows()
        rounds = [seconds for loads in self._all_loads for seconds in loads.rounds]
        cables = len(self.target.plan.links)
        wall_s = round(time.monotonic() - self._started, 2)
        return Result(
            checks=(*first, *self.checks.values(), *([_diagnosis(named)] if surveyed else [])),
            left_out=tuple(left_out),
            ports=ports,
            timing=Timing(wall_s, sum(rounds), len(rounds), self._gpu_rounds()),
            simulated=self.target.simulated,
            run={
                "command": self.command,
                "hosts": fold(self.target.hosts),
                "started": self.started_at.isoformat(timespec="seconds"),
                "controller": platform.node(),
                "profile": self.target.profile_name,
                "level": self.target.level,
                "pattern": self.pattern,
                "transport": self.target.transport,
                **({"job": job_settings(self._survey)} if self._all_loads else {}),
                **({"cabling plan": f"{cables:,} cables"} if cables else {}),
                "version": __version__,
                **(versions_of(self._survey, self._accelerators) if surveyed else {}),
            },
            uplinks=uplinks,
            parts=tuple(named),
            ends=end_rows(self._wiring, self._growth.latest(), ports, uplinks) if surveyed else (),
            limits=limits_of(self.target.profile),
        )

    def review(self, result: Result, history: "History") -> Result:
        if result.parts and not self.repair:
            result = replace(result, parts=tuple(as_last_verified(result, history.open_findings())))
        return history.review(result, self.target.profile, self.repair, self._located)

    def why_not(self, level: str) -> str:
        """Why a check of a higher level is left out."""
        return f"only from --level {level}"

    def cleared(self, result: Result) -> list[str]:
        """The hosts that may go back into service."""
        return []

    def _located(self, finding: Finding) -> Finding:
        return self._units.located(finding) if "_survey" in vars(self) else finding

    @cached_property
    def _units(self) -> Units:
        return Units(self._wiring.topology, self._wiring.modules, {})

    @cached_property
    def _survey(self) -> Survey:
        return Survey(self.target, self._looker.survey(self.target.hosts))

    @cached_property
    def _wiring(self) -> Wiring:
        return Wiring(self.target, self._visits, self._survey)

    @cached_property
    def _growth(self) -> Growth:
        return Growth(self._wiring, self._looker)

    def _loads_without(self, hosts: Collection[str | None], job: Check) -> Loads:
        leaves, order = self._wiring.leaf_of(), self.target.slurm_leaves
        rails = build_rails(self._survey, hosts, leaves, job, order)
        self._all_loads.append(Loads(self._wiring, rails, self.pattern))
        return self._all_loads[-1]

    def _port_rows(self) -> tuple[PortRow, ...]:
        found = (one for loads in self._all_loads for one in loads.investigations.values())
        return port_rows(self._survey, (reading for one in found for reading in one.readings))

    def _uplink_rows(self) -> tuple[UplinkRow, ...]:
        """Of several loads, the one that did most for each."""
        loaded = (loads for loads in self._all_loads if "bandwidth" in loads.investigations)
        best: dict[tuple[str, str], UplinkRow] = {}
        for row in (row for loads in loaded for row in loads.uplinks.rows()):
            rivals = best.get((row.node, row.port), row), row
            best[row.node, row.port] = max(rivals, key=lambda row: (row.loaded, row.at_rate))
        return tuple(best.values())

    def _gpu_rounds(self) -> int:
        return 0

    def _findings(self) -> list[Finding]:
        return [finding for check in self.checks.values() for finding in check.findings]

    def _named(self) -> list[Finding]:
        return self._wiring.name_parts(self._findings())

    def _once(self, name: str, fill: Callable[[Check], None]) -> Check:
        if name not in self.checks:
            check = Check(name)
            try:
                self._fill(check, fill)
            finally:
                self.checks[name] = check
        return self.checks[name]

    def _fill(self, check: Check, fill: Callable[[Check], None]) -> None:
        try:
            fill(check)
        except BaseException:
            check.skip(None, None, "the check did not finish")
            raise
        finally:
            self._settle(check)

    def _settle(self, check: Check) -> None:
        if "_wiring" in vars(self):
            self._wiring.scope.confine(check)
        if check.name in self.target.profile.require:
            check.require_all()
        check.untested = list(dict.fromkeys(check.untested))


def _diagnosis(named: Iterable[Finding]) -> Check:
    return Check("diagnosis", [finding for finding in named if finding.severity == "fault"])
