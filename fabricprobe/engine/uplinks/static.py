"""Tests a plane whose forwarding tables decide each flow's path."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from fabricprobe.diagnosis.findings import shown
from fabricprobe.diagnosis.hops import HopLedger, Strike, Symptom
from fabricprobe.engine.uplinks.meter import GROSS, Load
from fabricprobe.engine.uplinks.witness import Witnesses
from fabricprobe.inventory.profile import Profile
from fabricprobe.model.topology import Hop
from fabricprobe.model.traffic import Flow, Port, Reading
from fabricprobe.planning.routes import Group, Path, Routes
from fabricprobe.planning.uplinks import Filler

STRIKES = 2  # retests, on top of the flow that raised the doubt
MOST_TRIES = 6
FULL_RATE_ROUNDS = 3  # after these, a few ports under many uplinks each load several at once


class StaticTest:
    def __init__(self, routes: Routes, plane: Group, profile: Profile, barred: Collection[Hop]):
        self.routes, self.plane, self.profile = routes, plane, profile
        self.busy = set(barred)  # grows as other traffic shows
        # Until the tables are seen to hold, a flow might take any uplink of its leaf.
        shared = [group for group in plane.walk() if group.carries_any(barred)]
        self.barred = {way for g in shared for hop in g.up for way in (hop, hop.reverse)}
        self.ledger = HopLedger(STRIKES)
        self.loaded: set[Hop] = set()
        self._hops = routes.hops(plane)
        self._turn = 0
        self._any_dead = False
        self._tries: Counter[Hop] = Counter()
        self._aimed: set[Hop] = set()
        self._met: set[Flow] = set()
        self._paths: dict[Flow, Path] = {}
        self._senders: list[Port] = []
        self._retests: set[Flow] = set()
        self._shared: set[Flow] = set()
        self._lightly_loaded: set[Hop] = set()
        self._witness: Flow | None = None
        self._witnesses = Witnesses(routes, plane, profile.traffic.seconds)

    @property
    def followed(self) -> bool | None:
        """Whether traffic obeys the tables."""
        return self._witnesses.followed

    def fill(self, filler: Filler) -> Collection[Hop]:
        """Returns the hops whose byte counters must be read around the round."""
        ledger, first = self.ledger, len(filler.paths)
        # Other ports go first, since the way back is the source's, and may be the dead one.
        self._senders += (flow.source for flow in self._paths)
        filler.put_last(self._senders)
        self._witness, self._paths = None, {}
        self._turn += 1
        if self.followed is None and not self._add_witness(filler):
            return ()
        # A hop convicted only in another's company gets a flow of its own too.
        doubts = {*ledger.suspects, *filter(ledger.convicted, ledger.against.keys() - self._aimed)}
        before = len(filler.paths)
        for hop in sorted(filter(doubts.__contains__, self._hops), key=self._tries.__getitem__):
            if self._try(hop, filler, retest=True):
                self._aimed.add(hop)
        self._retests = set(list(filler.paths)[before:])
        before = len(filler.paths)
        taken = {hop for path in list(filler.paths.values())[first:] for hop in path}
        taken |= doubts | ledger.proven | set(filter(ledger.convicted, ledger.against))
        if self._turn <= FULL_RATE_ROUNDS:
            self._cover(filler, taken)
        elif self._turn <= self.profile.traffic.uplink_rounds:
            taken |= self._lightly_loaded
            self._cover(filler, taken)
            filler.share_sources(list(filler.paths)[before:])
            self._cover(filler, taken)
        self._paths = dict(list(filler.paths.items())[first:])
        self._shared = {flow for flow in self._paths if filler.sent[flow.source] > 1}
        watched = (*self._retests, *filter(None, [self._witness]))
        return {hop for flow in watched for hop in self._paths[flow]}

    def counted(self, readings: Mapping[Flow, Reading], loads: Mapping[Hop, Load]) -> bool:
        """InfiniBand's counters are read from the ports themselves, and never lag."""
        return True

    def record(self, readings: Mapping[Flow, Reading], loads: Mapping[Hop, Load]) -> None:
        seconds = self.profile.traffic.seconds
        if self._witness and (seen := readings.get(self._witness)):
            self._witnesses.hear(seen, self._paths[seen.flow], loads)
        if not self.followed:  # the round showed nothing of any hop
            self._turn, self._tries = 0, Counter()
            return
        self.barred = self.busy
        ran = [(readings[flow], path) for flow, path in self._paths.items() if flow in readings]
        ours: dict[Hop, float] = defaultdict(float)
        for reading, path in ran:
            for hop in path:
                ours[hop] += (reading.value or 0) * seconds
            self.loaded.update(path if reading.value else ())
            self._any_dead |= bool(reading.failure)
        for reading, path in ran:
            self._met.add(reading.flow)
            limit = self.profile.limits.share_of_rate * min(
                reading.flow.gbps, *map(self.routes.gbps, path)
            )
            if (reading.value or 0) >= limit:
                self.ledger.clear(path)
            elif reading.value and reading.flow in self._shared:
                self._lightly_loaded.update(path)
            elif not reading.error:
                missing = (limit - (reading.value or 0)) * seconds
                # Other traffic explains nothing unless there was enough of it to matter.
                read = [hop for hop in path if hop in loads]
                shared = [h for h in read if loads[h].gigabits - GROSS * ours[h] >= missing / 2]
                self.busy.update(shared)
                quiet = len(read) == len(path) and not shared
                counts = reading.flow in self._retests and (quiet or bool(reading.failure))
                evidence = (shown(reading, limit),)
                symptom: Symptom = "dead" if reading.failure else "slow"
                back = self.routes.way_back(reading.flow) if reading.failure else ()
                hops = (*path, *(hop for hop in back if hop not in self.loaded))
                self.ledger.strike(
                    Strike(hops, evidence, self._turn, counts, symptom, reading.flow)
                )

    def _cover(self, filler: Filler, taken: set[Hop]) -> None:
        for hop in self._hops:
            if hop not in taken:
                taken.update(self._try(hop, filler, retest=False) or ())

    def _add_witness(self, filler: Filler) -> bool:
        for hop in self._witnesses.hops():
            if self._try(hop, filler, retest=False):
                self._witnesses.sent(hop)
                self._witness = next(reversed(filler.paths))
                filler.silence(hop.sender.node)
                return True
        return False

    def _try(self, hop: Hop, filler: Filler, retest: bool) -> Path | None:
        ledger = self.ledger

        def cost(path: Path, flow: Flow) -> float | None:
            if not self.barred.isdisjoint(path):
                return None
            if self.followed is None:
                return self._witnesses.mishaps(path)
            others = [other for other in path if other != hop]
            if self._any_dead:  # a dead hop on the way back would stop this flow too
                back = (other for other in self.routes.way_back(flow) if other not in self.loaded)
                others += (other for other in back if other in ledger.against)
            doubtful = sum(other in ledger.against for other in others)
            if retest:  # among proven hops, and with new partners
                unproven = sum(other not in ledger.proven for other in others)
                return 4 * doubtful + 2 * unproven + (flow in self._met)
            return None if any(map(ledger.convicted, others)) else doubtful

        if self._tries[hop] >= MOST_TRIES or hop in self.barred:
            return None
        path = filler.through(hop, self.plane, cost, whole_hosts=retest)
        self._tries[hop] += bool(path)
        return path
