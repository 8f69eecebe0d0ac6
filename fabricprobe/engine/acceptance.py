"""One acceptance run. Each check fans out once, for all hosts, when it is first asked for."""

from collections.abc import Sequence
from functools import cached_property, partial

from fabricprobe.engine.burn_in import burn_in
from fabricprobe.engine.loads import Loads
from fabricprobe.engine.modules import ends_of
from fabricprobe.engine.node.checks import CHECKS, NodeCheck
from fabricprobe.engine.node.site import Site
from fabricprobe.engine.run import Run
from fabricprobe.engine.soak import DOUBTFUL, soak
from fabricprobe.model.lanes import together
from fabricprobe.model.result import Check
from fabricprobe.model.topology import End
from fabricprobe.model.traffic import Rail
from fabricprobe.probes.host import Host


class Acceptance(Run):
    ahead: Sequence[str] = ()  # checks that will be asked for, only read, and so may start early

    def links(self) -> Check:
        return self._once("links", lambda check: self._survey.check_links(check))

    def verbs(self) -> Check:
        return self._once("verbs", lambda check: self._survey.check_verbs(check))

    def ethernet(self) -> Check:
        return self._once("ethernet", lambda check: self._survey.check_ethernet(check))

    def pcie(self) -> Check:
        return self._once("pcie", lambda check: self._survey.check_pcie(check))

    def cabling(self) -> Check:
        """Also takes the first reading of the switches' counters."""
        return self._cabling(with_modules="optics" in self.ahead)

    def optics(self) -> Check:
        def judge(check: Check) -> None:
            self._cabling(with_modules=True)
            self._growth.check_modules(check)
            self._growth.modules.watch(self._watched_modules(), check)
            self._growth.modules.read_switches([*self._findings(), *check.findings], check)

        return self._once("optics", judge)

    def look(self) -> None:
        for check in (self.links, self.verbs, self.ethernet, self.pcie, self.optics):
            check()

    def idle(self) -> Check:
        return self._once("idle", lambda check: self._survey.check_idle(check))

    def job(self) -> Check:
        """Whether each port has the job's GID and partition key."""
        _ = self._loads
        return self.checks["job"]

    def ping(self) -> Check:
        return self._once("ping", lambda check: self._loads.reach(check, "ping"))

    def ibping(self) -> Check:
        return self._once("ibping", lambda check: self._loads.ibping(check))

    def rping(self) -> Check:
        return self._once("rping", lambda check: self._loads.reach(check, "rping"))

    def bandwidth(self) -> Check:
        return self._once("bandwidth", lambda check: self._reached().bandwidth(check))

    def latency(self) -> Check:
        slow_too = "bandwidth" not in self.checks or self.checks["bandwidth"].verdict != "fault"
        return self._once("latency", lambda check: self._reached().latency(check, slow_too))

    def incast(self) -> Check:
        """Many senders to one receiver. Its drops are its own, so the counters are judged first."""

        def judge(check: Check) -> None:
            self.bandwidth()
            self.lossless()
            self._loads.keep_to(self.site.fit_for_load(check))
            self._loads.incast(check, self._growth.read_now)

        return self._once("incast", judge)

    def counters(self) -> Check:
        """Their growth from the first look until now, so ask after the loads."""
        return self._once("counters", lambda check: self._growth.check_hosts(check))

    def switches(self) -> Check:
        """The same on the switches, and the light at their ends of every suspect link."""

        def judge(check: Check) -> None:
            self.cabling()
            self._growth.check_switches(check)
            self._wiring.judge_saved(check)
            self._growth.modules.read_switches([*self._findings(), *check.findings], check)

        return self._once("switches", judge)

    def soak(self) -> Check:
        """Loads the links that counted a few errors for longer, and counts again."""

        def judge(check: Check) -> None:
            self.bandwidth()
            self.lossless()
            named = self._named()
            doubts = [f for f in named if f.severity == "warning" and f.symptom in DOUBTFUL]
            if ends := set(ends_of(doubts, self._wiring.topology)):
                self._loads.keep_to(self.site.fit_for_load(check))
                self._growth.check_again(ends, lambda: soak(self._loads, ends), check)

        return self._once("soak", judge)

    def lossless(self) -> Check:
        def judge(check: Check) -> None:
            self.counters()
            self.switches()
            named = self._named()
            faults = [f for f in (*self._findings(), *named) if f.severity == "fault"]
            self._growth.check_lossless(ends_of(faults, self._wiring.topology), check)

        return self._once("lossless", judge)

    @cached_property
    def _loads(self) -> Loads:
        """Whatever was selected, nothing is loaded until these checks have found it fit."""
        self.look()
        return self._loads_without(self._not_idle(), self.checks.setdefault("job", Check("job")))

    @cached_property
    def site(self) -> Site:
        def idle() -> list[Host]:
            busy = self._not_idle()
            return [host for host in self.site.hosts if host.name not in busy]

        def rails() -> list[Rail]:
            return self._loads.sound()

        looks = (self._visits, self._looker, self._survey, self._findings)
        return Site(self.target, self.target.profile, *looks, idle, rails, self._accelerators)

    def check(self, name: str, fill: NodeCheck) -> Check:
        """Runs a check of the nodes once. A site's own test may pass its own."""
        return self._once(name, lambda check: fill(self.site, check))

    def node(self, name: str) -> Check:
        """One of the built-in checks of the nodes."""
        self.check("accelerators", CHECKS["accelerators"])
        return self.check(name, CHECKS[name])

    def burn_in(self) -> Check:
        self.node("accelerators")
        self.bandwidth()
        seconds = self.target.burn_in_s
        return self.check("burn-in", lambda site, check: burn_in(site, self._loads, seconds, check))

    def _cabling(self, with_modules: bool) -> Check:
        """The switches, the hosts' modules and the nodes are read side by side."""

        def judge(check: Check) -> None:
            self._wiring.check_cabling(check)
            self._growth.start_switches()

        def look_at_nodes() -> None:
            for name in filter(CHECKS.__contains__, self.ahead):
                self.node(name)

        if "cabling" not in self.checks:
            growth = self._growth  # before the lanes, or each would start a survey of its own
            modules = [growth.start_modules] if with_modules else []
            together(partial(self._once, "cabling", judge), *modules, look_at_nodes)
            # In one order, whichever lane ended first.
            self.checks |= {name: self.checks.pop(name) for name in CHECKS if name in self.checks}
        return self.checks["cabling"]

    def _watched_modules(self) -> list[End]:
        """Those in switches to read though nothing suspects them."""
        return []

    def _gpu_rounds(self) -> int:
        return self.site.gpu_rounds if "site" in vars(self) else 0

    def _not_idle(self) -> set[str | None]:
        """A check that did not finish has cleared no host."""
        busy = {gap.node for gap in self.idle().untested}
        return set(self.target.hosts) if None in busy else busy

    def _reached(self) -> Loads:
        if self._loads.has_roce:
            self.ping()
            self.rping()
        return self._loads
