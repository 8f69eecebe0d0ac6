"""Proves a repair: the usual checks on the repaired hosts and a few partners, and a long load."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from fabricprobe.actions.scheduler import SchedulerError
from fabricprobe.engine.acceptance import Acceptance
from fabricprobe.engine.ends import end_rows
from fabricprobe.engine.holding import ADVICE, Holder, OutOfTime
from fabricprobe.engine.options import Target
from fabricprobe.engine.survey import Survey
from fabricprobe.engine.verify.links import Links
from fabricprobe.engine.verify.long_load import LongLoad
from fabricprobe.engine.verify.outcome import Outcome, as_warning
from fabricprobe.engine.verify.partners import choose_hosts
from fabricprobe.engine.verify.subject import Past, find_subject
from fabricprobe.engine.verify.waiting import wait_for_ports, wait_for_uplinks
from fabricprobe.engine.visits import Progress
from fabricprobe.history.known import Repair
from fabricprobe.history.store import History
from fabricprobe.inventory.hosts import fold
from fabricprobe.model.result import Check, Evidence, Finding, Result, Verdict
from fabricprobe.model.topology import End, Topology
from fabricprobe.rules import proof
from fabricprobe.rules.scope import Scope

OF_WHOLE_HOSTS = {
    "diagnostics",
    "compute",
    "gpudirect",
    "collectives",
    "spikes",
    "accelerator_growth",
}
NODE_CHECKS_S = 3600  # what a hold allows for those of a whole host


@dataclass(frozen=True)
class Request:
    names: Sequence[str]
    hosts: Sequence[str]  # to be proven whole
    past: Past
    did: tuple[str, ...] = ()
    seconds: float | None = None
    scheduler: str | None = None
    all_partners: bool = False  # they were named, so none is passed over


class Verification(Acceptance):
    command = "verify"

    def __init__(
        self,
        request: Request,
        target: Target,
        pattern: str = "cover",
        folder: Path | None = None,
        progress: Progress | None = None,
    ) -> None:
        self._request, self._past, self._settings = request, request.past, target.profile.verify
        self.subject = subject = find_subject(
            request.names, request.hosts, target.hosts, target.plan, self._past
        )
        whole = any(not end.port and end.node in subject.hosts for end in subject.ends)
        awaited = {check for one in subject.known for check in one.proof.checks}
        level = "standard" if whole or awaited & OF_WHOLE_HOSTS else "quick"
        hosts = [*subject.hosts, *subject.candidates]
        super().__init__(replace(target, hosts=hosts, level=level), pattern, folder, progress)
        self._seconds = request.seconds or 60 * self._settings.minutes
        self._holder = Holder(self.target, self._looker, request.scheduler)
        self._holds = ExitStack()
        self._claim = ""

    def idle(self) -> Check:
        """Takes the repaired hosts and their partners. No other gets a load."""

        def take(check: Check) -> None:
            self.look()
            holder = self._holder
            holder.refused.update(self._survey.busy())
            seconds = 2 * self._seconds + self.target.profile.sweep.batch_s
            seconds += NODE_CHECKS_S * (self.target.level == "standard")
            try:
                hosts = choose_hosts(
                    self._links, self._wiring, holder, self._past, self._request.all_partners
                )
                ours = self._holds.enter_context(holder.take(hosts, seconds))
            except SchedulerError as error:
                ours = []
                check.skip(None, None, ADVICE.format(error))
            for host in (host for host in self._survey.hosts if host not in ours):
                reason = holder.refused.get(host.name, "not needed")
                check.skip(host.name, None, f"{reason}, so it got no load")

        return self._once("idle", take)

    def repair_under_load(self) -> Check:
        def load(check: Check) -> None:
            self.bandwidth()
            for end in sorted(self._links.unseen):
                row = self._past.rows([end]).get(end)
                if row and row.on_switch and end.node in self._wiring.live.switches:
                    check.findings.append(proof.gone(row))
                else:
                    check.skip(*end, "no such port was found, or its switch could not be asked")
            faults = (f for f in (*self._named(), *check.findings) if f.severity == "fault")
            if any(map(self._links.at_repair, faults)):
                check.left_out.append("the long load, since the fault showed without it")
                return
            long_load = LongLoad(self._loads, self._growth, self._links.both, self._seconds)
            try:
                long_load.run(lambda: self._still_idle(check), check)
            except OutOfTime:
                check.skip(None, None, "the hold on its hosts ran out")
            self._claim = long_load.claim
            if not (self._claim or check.untested or check.verdict == "fault"):
                check.skip(None, None, "the long load proved nothing")

        return self._once("repair", load)

    def neighbours(self) -> Check:
        def judge(check: Check) -> None:
            rows = end_rows(self._wiring, {}, self._port_rows(), ())
            drop_db = self._settings.light_drop_db
            check.findings += self._links.disturbed(rows, self._request.did, drop_db)
            check.figures.append(Evidence("ports beside the repair", len(self._links.neighbours)))

        return self._once("neighbours", judge)

    def why_not(self, level: str) -> str:
        return "only when whole hosts are verified, with -w"

    def close(self) -> None:
        with self._holds:  # the hosts go back only when nothing of ours runs on them
            super().close()

    def result(self, left_out: Iterable[str] = ()) -> Result:
        """What is wrong or unknown far from the repair does not fail it."""
        result = super().result(left_out)
        if "cabling" not in self.checks:
            return result
        links, now = self._links, {row.end: row for row in result.ends}
        did, modules = self._request.did, self._wiring.modules
        outcome = Outcome(self.subject, links.near, did, self._past, now, modules)

        def weighed(finding: Finding) -> Finding:
            if finding.severity != "fault":
                return finding
            if (told := outcome.next_step(finding)) is not finding:
                return self._located(told)
            return finding if links.near_repair(finding) else as_warning(finding)

        checks = [
            replace(
                check,
                findings=list(map(weighed, check.findings)),
                untested=list(filter(links.needs, check.untested)),
            )
            for check in result.checks
        ]
        if unread := {end.node for end in links.neighbours} & self._visits.lost.keys():
            checks[0].left_out = [*checks[0].left_out, f"{fold(unread)}, beside it: unreachable"]
        return replace(
            result,
            checks=tuple(checks),
            ports=tuple(
                row for row in result.ports if row.loaded or row.node in self.subject.hosts
            ),
            parts=tuple(map(weighed, result.parts or ())),
            tables=(outcome.before_and_after(links.both | links.unseen),),
            notes=(*filter(None, [self._claim]), *outcome.serial_notes()),
        )

    def review(self, result: Result, history: History) -> Result:
        here = [f for f in result.findings if "repair" in self.checks and self._links.at_repair(f)]
        verdict: Verdict = "incomplete" if result.untested or not self._claim else "pass"
        verdict = "fault" if any(finding.severity == "fault" for finding in here) else verdict
        ids = [one.finding.id for one in self.subject.known]
        links = self.subject.ends | (self._links.proven if "repair" in self.checks else set())
        ids += (finding.id for finding in here)
        self.repair = Repair(tuple(ids), self._request.did, verdict, links)
        result = super().review(result, history)
        closed = {one.id for one in result.changes.gone} if result.changes else set()
        notes = [f"Closed: {', '.join(sorted(closed))}."] if closed else []
        if any(one.flapped and one.finding.id in closed for one in self.subject.known):
            hours = self.target.profile.history.probation_hours
            notes.append(f"It used to flap, so a drop within {hours:g} hours opens it again.")
        return replace(result, notes=(*result.notes, *notes))

    def cleared(self, result: Result) -> list[str]:
        """The repaired hosts that are left with no open fault."""
        if not result.changes:
            return []
        closed = {one.id for one in result.changes.gone}
        faults = self._past.history.open_findings(self.subject.hosts)
        left = (k for k in faults if k.severity == "fault" and k.finding.id not in closed)
        still_bad = {node for one in left for node in one.nodes}
        return [host for host in self.subject.hosts if host not in still_bad]

    @cached_property
    def _survey(self) -> Survey:
        subject, past, holder = self.subject, self._past, self._holder
        wait_for_ports(subject, past, holder)
        survey = Survey(self.target, self._looker.survey(self.target.hosts))
        wait_for_uplinks(subject, past, holder, survey)
        return survey

    @cached_property
    def _links(self) -> Links:
        return Links(self.subject, self._wiring, self._past)

    def _settle(self, check: Check) -> None:
        """The repair decides what matters here, and not which leaves the hosts are under."""
        if "_wiring" in vars(self):
            self._wiring.scope = Scope(Topology(), (), ())
        super()._settle(check)

    def _watched_modules(self) -> list[End]:
        ends = self._links.both | self._links.neighbours
        return sorted(end for end in ends if end.node in self._wiring.live.switches)

    def _still_idle(self, check: Check) -> bool:
        """A site with no scheduler may start a job in the meantime."""
        idle = self.site.fit_for_load(check)
        self._loads.keep_to(idle)
        return bool(idle)
