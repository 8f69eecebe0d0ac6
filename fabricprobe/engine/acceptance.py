"""One acceptance run. Each check fans out once, for all hosts, when it is first asked for."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path

from fabricprobe import __version__
from fabricprobe.engine.investigation import Investigation
from fabricprobe.engine.look import Looker
from fabricprobe.engine.options import Target
from fabricprobe.engine.rails import build_rails, port_rows
from fabricprobe.engine.survey import Survey
from fabricprobe.engine.visits import Progress, Visits
from fabricprobe.inventory.hosts import fold
from fabricprobe.model.result import Check, Result, Timing
from fabricprobe.model.steps import Output, Step
from fabricprobe.model.traffic import BANDWIDTH_TOOLS, Port, Rail

NO_UPLINKS = "switch uplinks: only those that the flows happened to cross were loaded"


class Acceptance:
    def __init__(
        self,
        target: Target,
        pattern: str = "cover",
        folder: Path | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.target, self.pattern = target, pattern
        self.checks: dict[str, Check] = {}
        self._visits = Visits(target.cluster, folder, progress)
        self._looker = Looker(self._visits, target.profile.deadlines.command_s)
        self._investigations: dict[str, Investigation] = {}
        self._started, self._started_at = time.monotonic(), datetime.now().astimezone()

    def access(self) -> Check:
        """Made afresh each time, since a host can be lost at any point."""
        _ = self._survey
        return self._visits.access()

    def links(self) -> Check:
        return self._once("links", lambda check: self._survey.check_links(check))

    def verbs(self) -> Check:
        return self._once("verbs", lambda check: self._survey.check_verbs(check))

    def ethernet(self) -> Check:
        return self._once("ethernet", lambda check: self._survey.check_ethernet(check))

    def pcie(self) -> Check:
        return self._once("pcie", lambda check: self._survey.check_pcie(check))

    def idle(self) -> Check:
        own_job = os.environ.get("SLURM_JOB_ID", "")
        return self._once("idle", lambda check: self._survey.check_idle(check, own_job))

    def ping(self) -> Check:
        return self._once("ping", lambda check: self._reach(check, "ping"))

    def rping(self) -> Check:
        return self._once("rping", lambda check: self._reach(check, "rping"))

    def bandwidth(self) -> Check:
        return self._once("bandwidth", self._bandwidth)

    def latency(self) -> Check:
        return self._once("latency", self._latency)

    def counters(self) -> Check:
        """Their growth from the first look until now, so ask after the loads."""

        def judge(check: Check) -> None:
            self._looker.read_counters(self._survey.hosts)
            self._survey.check_counters(check, self._visits.lost)

        return self._once("counters", judge)

    def run(self, *argv: str) -> dict[str, Output]:
        """Runs a site's own command on every host that answers."""
        timeout_s = self.target.profile.deadlines.command_s
        steps = [Step(host.name, argv[0], argv, timeout_s) for host in self._survey.hosts]
        outputs = self._visits.run(f"Running {argv[0]}", steps)
        return {output.step.host: output for output in outputs if output.ending != "lost"}

    def close(self) -> None:
        self._visits.close()

    def result(self, left_out: Iterable[str] = ()) -> Result:
        loads = self._investigations.get("bandwidth")
        rounds = loads.rounds if loads else 0
        readings = [r for found in self._investigations.values() for r in found.readings]
        surveyed = "_survey" in vars(self)
        checks = [self._visits.access()] if surveyed or self._visits.lost else []
        return Result(
            checks=(*checks, *self.checks.values()),
            left_out=tuple(left_out),
            ports=port_rows(self._survey, readings) if surveyed else (),
            timing=Timing(
                round(time.monotonic() - self._started, 2),
                rounds * self.target.profile.traffic.seconds,
                rounds,
            ),
            simulated=self.target.simulated,
            run={
                "hosts": fold(self.target.hosts),
                "started": self._started_at.isoformat(timespec="seconds"),
                "profile": self.target.profile_name,
                "pattern": self.pattern,
                "transport": self.target.transport,
                "version": __version__,
            },
        )

    @cached_property
    def _survey(self) -> Survey:
        return Survey(self.target, self._looker.survey(self.target.hosts))

    @cached_property
    def _rails(self) -> list[Rail]:
        """Whatever was selected, nothing is loaded until these checks have found it fit."""
        for check in (self.links, self.verbs, self.ethernet, self.pcie):
            check()
        return build_rails(self._survey, busy={gap.node for gap in self.idle().untested})

    def _once(self, name: str, fill: Callable[[Check], None]) -> Check:
        if name not in self.checks:
            check = Check(name)
            try:
                fill(check)
            except BaseException:
                check.skip(None, None, "the check did not finish")
                raise
            finally:
                check.untested = list(dict.fromkeys(check.untested))
                self.checks[name] = check
        return self.checks[name]

    def _reach(self, check: Check, tool: str) -> None:
        unaddressed = {
            port: None for rail in self._rails for port in rail.ports if not port.address
        }
        for port in unaddressed:
            if port.gid_index is None:
                check.left_out = ["ping and rping on InfiniBand ports with no IP address"]
            else:
                check.skip(port.node, port.name, "it has no IP address")
        rails = self._usable(check, [tool], unaddressed)
        self._investigate(check, [rail for rail in rails if len(rail.ports) > 1], [tool], "ring")

    def _bandwidth(self, check: Check) -> None:
        rails = self._usable(check, BANDWIDTH_TOOLS, self._silent)
        for port in self._silent:
            check.skip(port.node, port.name, "not loaded: it answers neither ping nor rping")
        for seat, reason in self._survey.unfit.items():
            check.skip(seat.host.name, seat.name, f"not loaded: {reason}")
        for rail in rails:
            if len(rail.ports) == 1:
                reason = (
                    "it has no partner, so it got a loopback test and its wires were not tested"
                )
                check.skip(rail.ports[0].node, rail.ports[0].name, reason)
            else:
                check.left_out = [NO_UPLINKS]
        self._investigate(check, rails, BANDWIDTH_TOOLS, self.pattern)

    def _latency(self, check: Check) -> None:
        loads = self.checks.get("bandwidth")
        slow = self._blamed("bandwidth") if loads and loads.verdict == "fault" else ()
        rails = self._usable(check, ["ib_write_lat"], {*self._silent, *slow})
        self._investigate(check, rails, ["ib_write_lat"], "ring")

    @cached_property
    def _silent(self) -> list[Port]:
        """RoCE ports that answer neither ping nor rping, and would only make perftest wait."""
        roce = [port for rail in self._rails for port in rail.ports if port.gid_index is not None]
        if roce:
            self.ping()
            self.rping()
        silent = self._blamed("ping") & self._blamed("rping")
        return [port for port in roce if port in silent]

    def _blamed(self, name: str) -> set[Port]:
        cases = self._investigations[name].cases if name in self._investigations else []
        return {port for case in cases for port in case.blamed}

    def _usable(self, check: Check, tools: Sequence[str], without: Iterable[Port]) -> list[Rail]:
        excused = set(without)
        problems = {host.name: host.problems for host in self._survey.hosts}

        def usable(port: Port) -> bool:
            if port.node in self._visits.lost or port in excused:
                return False
            lacking = [problems[port.node][tool] for tool in tools if tool in problems[port.node]]
            if lacking:
                check.skip(port.node, None, lacking[0])
            return not lacking

        rails = (Rail(rail.name, tuple(filter(usable, rail.ports))) for rail in self._rails)
        return [rail for rail in rails if rail.ports]

    def _investigate(
        self, check: Check, rails: Sequence[Rail], tools: Sequence[str], pattern: str
    ) -> None:
        found = self._investigations[check.name] = Investigation(
            self._visits, self.target.profile, rails, tools
        )
        found.run(pattern, check)
