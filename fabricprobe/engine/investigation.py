"""Cover, retest and explain: the loop that every traffic check runs."""

from collections import defaultdict
from collections.abc import Sequence

from fabricprobe.diagnosis.assess import Assessment, assess
from fabricprobe.diagnosis.findings import explain, fold_hosts
from fabricprobe.diagnosis.ledger import Ledger
from fabricprobe.engine import flows
from fabricprobe.engine.visits import Visits
from fabricprobe.inventory.profile import Profile
from fabricprobe.model.result import Check
from fabricprobe.model.steps import Output, Step
from fabricprobe.model.traffic import BANDWIDTH_TOOLS, Port, Rail, Reading
from fabricprobe.planning.patterns import cover
from fabricprobe.planning.retest import Retester
from fabricprobe.planning.rounds import Round, one_port_per_host, one_way, pack
from fabricprobe.rules.traffic import Bar

MANY_FLOWS = 16  # fewer are settled as quickly by retests


class Investigation:
    def __init__(
        self, visits: Visits, profile: Profile, rails: Sequence[Rail], tools: Sequence[str]
    ):
        self.visits, self.profile, self.rails, self.tools = visits, profile, rails, tools
        self.readings: list[Reading] = []
        self.rounds = 0
        self.cases: list[Assessment] = []

    def run(self, pattern: str, check: Check) -> None:
        unfinished = "the run was interrupted"
        try:
            for tool_flows in cover(self.rails, self.tools, pattern):
                for planned in pack(tool_flows):
                    self._measure(planned, f"Covering with {planned.flows[0].tool}", retest=False)
            self._retest(self._cover_gently())
            unfinished = (
                f"the limit of {self.profile.traffic.retest_rounds} retest rounds was reached"
            )
        except BaseException:  # an interrupted run keeps what it has proven
            self._assess()
            raise
        finally:
            for case in self.cases:
                explain(case, unfinished, check)
            check.findings = fold_hosts(check.findings, self.rails)

    def _cover_gently(self) -> Bar:
        """When most flows are slow, the hosts may have a shared limit that we could not see.

        The same flows then run one way at a time, and one port of a host at a time, while it helps.
        """
        bar = self._assess()
        for admits in (one_way, one_port_per_host):
            flows_open = (item for case in self.cases for item in case.ledger.open.items())
            slow = [flow for flow, readings in flows_open if not bar.counts(readings[0])]
            passed = sum(len(case.ledger.passed) for case in self.cases)
            if len(slow) < max(passed, MANY_FLOWS):
                break
            for planned in pack(sorted(slow, key=lambda flow: flow.tool), admits):
                readings = self._measure(planned, "Covering gently", retest=False)
                if 2 * sum(map(bar.passes, readings)) <= len(readings):
                    break
            bar = self._assess()
        return bar

    def _retest(self, bar: Bar) -> None:
        retester = Retester()
        for _ in range(self.profile.traffic.retest_rounds):
            doubts = [doubt for case in self.cases for doubt in case.doubts]
            planned = retester.plan(doubts, self._need_loopback())
            if not planned.flows:
                return
            title = f"Retesting ({len(doubts)} in doubt)" if doubts else "Testing loopbacks"
            readings = self._measure(planned, title, retest=True)
            passed = [bar.passes(reading) for reading in readings if not reading.flow.loopback]
            retester.learn(sum(passed) / max(len(passed), 1))
            bar = self._assess()

    def _assess(self) -> Bar:
        bar = Bar(self.profile.limits, (reading for reading in self.readings if not reading.retest))
        by_port = defaultdict(list)
        for reading in self.readings:
            by_port[reading.flow.source].append(reading)
        self.cases = [
            assess(
                rail,
                Ledger((r for port in rail.ports for r in by_port[port]), bar),
                self.tools,
                self.visits.lost,
            )
            for rail in self.rails
        ]
        return bar

    def _need_loopback(self) -> list[Port]:
        """Suspects wait for their turn anyway, so their loopbacks cost no round of their own."""
        if self.tools[0] not in BANDWIDTH_TOOLS:
            return []
        return [
            port
            for case in self.cases
            for port in [*case.ports_of_faults, *(d.port for d in case.doubts if d.suspect)]
            if not case.ledger.loopbacks[port] and port.node not in self.visits.lost
        ]

    def _measure(self, planned: Round, title: str, retest: bool) -> list[Reading]:
        lost = self.visits.lost
        live = [
            flow
            for flow in planned.flows
            if flow.source.node not in lost and flow.target.node not in lost
        ]
        clients = {flows.client_step(flow, self.profile): flow for flow in live}
        client_of = {step.server or step: step for step in clients} | {
            step: step for step in clients
        }
        alone = planned.alone()
        self.rounds += bool(live)
        first = len(self.readings)
        arrived: dict[Step, Output] = {}
        for output in self.visits.run(title, list(client_of)):
            arrived[output.step] = output
            step = client_of[output.step]
            if step in arrived and (step.server or step) in arrived:
                flow = clients[step]
                served = arrived.pop(step.server) if step.server else None
                found = flows.outcome(arrived.pop(step), served)
                self.readings.append(
                    Reading(flow, *found, retest, flow in alone, planned.duplex(flow))
                )
        return self.readings[first:]
