"""Cover, retest and explain: the loop that every traffic check runs."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from fabricprobe.diagnosis.assess import Assessment, assess
from fabricprobe.diagnosis.crowding import acquit_crowded
from fabricprobe.diagnosis.findings import explain, fold_hosts
from fabricprobe.diagnosis.ledger import Ledger
from fabricprobe.engine.measure import measure
from fabricprobe.engine.uplinks import Uplinks
from fabricprobe.engine.visits import Visits
from fabricprobe.inventory.profile import Profile
from fabricprobe.model.result import Check
from fabricprobe.model.traffic import BANDWIDTH_TOOLS, Flow, Port, Rail, Reading
from fabricprobe.planning.patterns import by_leaf, cover
from fabricprobe.planning.retest import Retester
from fabricprobe.planning.rounds import (
    Admits,
    Round,
    any_port,
    one_flow_per_host,
    one_port_per_host,
    one_way,
    pack,
)
from fabricprobe.rules.traffic import Bar

MANY_FLOWS = 16  # fewer are settled as quickly by retests


class Investigation:
    def __init__(
        self,
        visits: Visits,
        profile: Profile,
        rails: Sequence[Rail],
        tools: Sequence[str],
        uplinks: Uplinks,
    ):
        self.uplinks = uplinks if tools[0] in BANDWIDTH_TOOLS else None  # to be loaded too
        self._between = uplinks.between
        self.visits, self.profile, self.rails, self.tools = visits, profile, rails, tools
        self.readings: list[Reading] = []
        self.rounds = 0
        self.cases: list[Assessment] = []
        self._small_messages: dict[Flow, Reading] = {}  # by the flow of large ones that failed
        self._admits: Admits = any_port  # how gently the hosts must be loaded

    def run(self, pattern: str, check: Check) -> None:
        unfinished = "the run was interrupted"
        try:
            for tool_flows in cover(self._rings(pattern), self.tools, pattern):
                for planned in pack(tool_flows):
                    self._measure(planned, f"Covering with {planned.flows[0].tool}", retest=False)
            finished = self._retest(self._cover_gently())
            self._try_small_messages()
            if self.uplinks:
                acquit_crowded(self.cases, self._between, cache(self.uplinks.others_gbps))
            limit = self.profile.traffic.retest_rounds
            unfinished = "" if finished else f"the limit of {limit} retest rounds was reached"
        except BaseException:  # an interrupted run keeps what it has proven
            self._assess()
            raise
        finally:
            for case in self.cases:
                case.small_messages = self._small_messages
                explain(case, unfinished or "no retest was left to try", check, self._between)
            check.findings = fold_hosts(check.findings, self.rails)
            if self.uplinks:
                self.uplinks.excuse({port for case in self.cases for port in case.blamed})
                self.uplinks.explain(check, unfinished, self._small_messages)

    def _rings(self, pattern: str) -> list[Rail]:
        uplinks = self.uplinks if pattern == "cover" else None
        return [
            ring
            for rail in self.rails
            for ring in (by_leaf(rail) if uplinks and uplinks.covers(rail) else [rail])
        ]

    def _cover_gently(self) -> Bar:
        """When most flows are slow, the hosts may have a shared limit that we could not see.

        The same flows then run one way at a time, and one port of a host at a time, while it helps.
        """
        bar = self._assess()
        for admits in (one_way, one_port_per_host):
            flows_open = (item for case in self.cases for item in case.ledger.open.items())
            slow = [flow for flow, readings in flows_open if not bar.counts(readings[0])]
            passed = sum(len(case.ledger.passed) for case in self.cases)
            if len(slow) >= passed:
                self._admits = admits if len(slow) >= MANY_FLOWS else one_flow_per_host
            if len(slow) < max(passed, MANY_FLOWS):
                break
            for planned in pack(sorted(slow, key=lambda flow: flow.tool), admits):
                readings = self._measure(planned, "Covering gently", retest=False)
                if 2 * sum(map(bar.passes, readings)) <= len(readings):
                    break
            bar = self._assess()
        return bar

    def _retest(self, bar: Bar) -> bool:
        """Whether it ended within the limit of rounds."""
        retester = Retester()
        limits = self.profile.traffic
        for turn in range(limits.retest_rounds + limits.uplink_rounds):
            doubts = [doubt for case in self.cases for doubt in case.doubts]
            spent = turn >= limits.retest_rounds
            planned = Round() if spent else retester.plan(doubts, self._need_loopback())
            title = f"Retesting ({len(doubts)} in doubt)" if doubts else "Testing loopbacks"
            # A port's retest that must cross an uplink needs them all quiet.
            if self.uplinks and all(flow.local for flow in planned.flows):
                title = title if planned.flows else "Loading uplinks"
                self.uplinks.fill(planned, self._sound_ports(), self._admits)
            if not planned.flows:
                return not (spent and doubts)
            readings = self._measure(planned, title, retest=True)
            passed = [bar.passes(reading) for reading in readings if not reading.flow.loopback]
            if readings:
                retester.learn(sum(passed) / max(len(passed), 1))
                bar = self._assess()
        return False

    def _try_small_messages(self) -> None:
        """A path that carries these, though no large one, has a limit of size and not a break."""
        bad = (readings for case in self.cases for readings in case.bad_ports.values())
        dead = [readings[0].flow for readings in bad if all(r.failure for r in readings)]
        dead += self.uplinks.dead_flows() if self.uplinks else []
        large = {f._replace(tool="ib_write_lat"): f for f in dead if f.tool in BANDWIDTH_TOOLS}
        for planned in pack(large):
            for reading in measure(self.visits, self.profile, planned, "Trying small messages"):
                if reading.value:
                    self._small_messages[large[reading.flow]] = reading

    def _sound_ports(self) -> set[Port]:
        return {
            port
            for case in self.cases
            for port in case.sound(self.tools)
            if port.node not in self.visits.lost
        }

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
        """Gives the readings of the flows that test ports."""
        first, number = len(self.readings), self.rounds + 1
        crossing: list[Reading] = []
        for reading in measure(self.visits, self.profile, planned, title, retest):
            self.rounds = number  # not before, as a hold that has run out refuses the round
            of_uplink = self.uplinks and self.uplinks.owns(reading.flow)
            (crossing if of_uplink else self.readings).append(reading)
        if self.uplinks:
            self.uplinks.record(crossing)
        return self.readings[first:]
