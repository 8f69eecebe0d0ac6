"""Tests a plane whose switches choose the path, by adaptive routing or ECMP.

A flow's rate then says little of any one uplink. Under full load, the byte counters do.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import permutations
from statistics import median, median_high

from fabricprobe.diagnosis.findings import shown
from fabricprobe.diagnosis.hops import HopLedger, Strike, Symptom
from fabricprobe.engine.uplinks.legs import (
    Leg,
    bundle,
    chains,
    held_back_by,
    hops_of,
    legs_of,
    rival_pods,
    short_columns,
    upper_switch,
)
from fabricprobe.engine.uplinks.meter import GROSS, Load
from fabricprobe.inventory.profile import Profile
from fabricprobe.model.result import Evidence
from fabricprobe.model.topology import Hop
from fabricprobe.model.traffic import Flow, Reading
from fabricprobe.planning.routes import Group, Routes
from fabricprobe.planning.uplinks import Filler

RISK = 1e-4  # that chance alone starves some sound hop of a plane in every round
FEWEST_STRIKES = 3
FULL = 0.6  # below this share of their rate, uplinks need not be loaded evenly
UNUSED = 0.01
CAUGHT_UP = 0.9
OTHERS = 0.05  # of a round at full rate: more bytes than ours by this much are another's
CARRIED = 0.05  # of a round at its full rate: this much in all shows that a hop had load


class SpreadTest:
    def __init__(self, routes: Routes, plane: Group, profile: Profile, barred: Collection[Hop]):
        self.routes, self.plane, self.profile = routes, plane, profile
        self.ledger = HopLedger(FEWEST_STRIKES)
        self.loaded: set[Hop] = set()
        self.busy: set[Hop] = set()  # found in use since the start
        self.failing: dict[Hop, set[int]] = defaultdict(set)  # the rounds, for each leg
        self.unrouted = False  # flows from one Ethernet rail to another failed
        self._hops = routes.hops(plane)
        groups = [group for group in plane.walk() if group.up]
        self._barred = {group for group in groups if group.carries_any(barred)}
        self._column = routes.columns(plane)
        self._short = short_columns(groups, self._column, routes)
        self._flows: list[Flow] = []
        self._carried: dict[Hop, float] = defaultdict(float)
        self._missed: dict[Hop, float] = defaultdict(float)  # the highest limit, as a share
        self._turn = 0
        self._advanced = True
        self._at_first: dict[Hop, bool] = {}  # whether it was starved; later rounds favour those
        self._stale = 0
        self._tried_alone = False
        self._foreign: dict[Leg, float] = defaultdict(float)

    def fill(self, filler: Filler) -> Collection[Hop]:
        """Returns the hops whose byte counters must be read around the round."""
        first = len(filler.spread)
        wanted = self._advanced or self.ledger.suspects or (self.failing and not self._convicted)
        if wanted and self._stale < 3 and self._turn < self.profile.traffic.uplink_rounds:
            parents = [*self._pods_to_try_alone(), *self.plane.walk()]
            filler.rings(dict.fromkeys(parents), self._turn, self._barred, self._proven_groups())
        self._flows = filler.spread[first:]
        self._turn += bool(self._flows)
        return self._hops if self._flows else ()

    def counted(self, readings: Mapping[Flow, Reading], loads: Mapping[Hop, Load]) -> bool:
        """Whether the byte counters have caught up: Ethernet switches refresh them now and then."""
        return all(
            not all(hop in loads for hop in hops_of(*leg))
            or sum(loads[hop].gigabits for hop in hops_of(*leg)) >= CAUGHT_UP * gigabits
            for leg, gigabits in self._ours(readings).items()
        )

    def record(self, readings: Mapping[Flow, Reading], loads: Mapping[Hop, Load]) -> None:
        if not self._flows:
            return
        by_route: dict[tuple[str, str], list[Reading]] = defaultdict(list)
        leaf_of, seconds = self.routes.leaf_of, self.profile.traffic.seconds
        for flow in self._flows:
            if (reading := readings.get(flow)) and not reading.error:
                by_route[leaf_of[flow.source], leaf_of[flow.target]].append(reading)
        share = {h: load.gigabits / seconds / self.routes.gbps(h) for h, load in loads.items()}
        before = self._progress()
        legs = {route: legs_of(seen[0].flow, self.routes) for route, seen in by_route.items()}
        self._note_load(self._ours(readings), loads, share)
        # A group that is short of uplinks starves sound hops elsewhere on its routes.
        unfair: dict[Leg, set[str]] = defaultdict(set)
        for leg, other in (pair for route in legs.values() for pair in permutations(route, 2)):
            unfair[leg] |= self._short[other[0]]
        lossy = {route for route, seen in by_route.items() if any(r.failure for r in seen)}
        disturbed = {leg for route in lossy for leg in legs[route]}
        starved: dict[Hop, Evidence] = {}
        for leg in dict.fromkeys(leg for route in legs.values() for leg in route):
            starved |= self._compare(leg, share, unfair[leg], leg in disturbed)
        worse = held_back_by(legs.values(), starved, share, self._column)
        fast = {
            leg
            for route, seen in by_route.items()
            if _kept_up(seen, legs[route])
            for leg in legs[route]
        }
        for route, seen in by_route.items():
            on_route = [hop for leg in legs[route] for hop in hops_of(*leg) if hop in starved]
            for chain in chains(on_route, set(route)):
                symptom: Symptom = "slow"
                if any(share[hop] < UNUSED for hop in chain):
                    symptom = "dead" if route in lossy else "unused"
                evidence = tuple(starved[hop] for hop in chain)
                hops = dict.fromkeys([*chain, *(other for hop in chain for other in worse[hop])])
                self.ledger.strike(Strike(tuple(hops), evidence, self._turn, True, symptom))
            self._judge_route(seen, legs[route], loads, fast)
        chance = max(sum(self._at_first.values()) / max(len(self._at_first), 1), 0.01)
        needed = math.log(RISK / len(self._hops)) / math.log(min(chance, 0.3))
        self.ledger.needed = max(FEWEST_STRIKES, math.ceil(needed))
        self._advanced = before[0] < len(self.loaded) < len(self._hops)
        self._stale = 0 if before != self._progress() else self._stale + 1

    @property
    def unexplained(self) -> list[Hop]:
        """The legs across which flows failed in several rounds, with no hop to blame."""
        return [] if self._convicted else [h for h, turns in self.failing.items() if len(turns) > 1]

    @property
    def _convicted(self) -> bool:
        return any(map(self.ledger.convicted, self.ledger.against))

    def _pods_to_try_alone(self) -> list[Group]:
        """Once, in the last round before a conviction."""
        if self._tried_alone or self._turn < self.ledger.needed - 1:
            return []
        pods = rival_pods(self.plane, set(self.ledger.suspects), self._column)
        self._tried_alone = bool(pods)
        return pods

    def _proven_groups(self) -> set[Group]:
        """Those that further load would show nothing of, nor of any leaf in them: a leaf that met
        only its pod would share its partner's blame. Failed flows need all groups to compare."""

        def proven(leg: Leg) -> bool:
            return self.ledger.proven.issuperset([bundle(*leg), *hops_of(*leg)])

        groups = (group for group in self.plane.walk() if group.up and not self.failing)
        done = {group for group in groups if proven((group, True)) and proven((group, False))}
        return {group for group in done if all(one in done for one in group.walk() if one.up)}

    def _progress(self) -> tuple[int, int, int]:
        strikes = sum(len(self.ledger.against[hop]) for hop in self.ledger.suspects)
        return len(self.loaded), len(self.ledger.proven), strikes

    def _ours(self, readings: Mapping[Flow, Reading]) -> dict[Leg, float]:
        gigabits: dict[Leg, float] = defaultdict(float)
        for flow in filter(readings.__contains__, self._flows):
            for leg in legs_of(flow, self.routes):
                gigabits[leg] += (readings[flow].value or 0) * self.profile.traffic.seconds
        return gigabits

    def _note_load(
        self, ours: Mapping[Leg, float], loads: Mapping[Hop, Load], share: Mapping[Hop, float]
    ) -> None:
        for (group, upward), gigabits in ours.items():
            hops = [hop for hop in hops_of(group, upward) if hop in loads]
            # Summed over the rounds, so that a counter's lag is not taken for other traffic.
            self._foreign[group, upward] += sum(loads[h].gigabits for h in hops) - GROSS * gigabits
            if self._foreign[group, upward] > OTHERS * group.gbps * self.profile.traffic.seconds:
                self._barred.add(group)
                self.busy.update(group.up)
            for hop in hops:
                self._carried[hop] += share[hop]
                if self._carried[hop] >= CARRIED:
                    self.loaded.add(hop)

    def _compare(
        self, leg: Leg, share: Mapping[Hop, float], unfair: Collection[str], disturbed: bool
    ) -> dict[Hop, Evidence]:
        """Clears the hops that kept up with the others of their switch, and returns the rest.

        Where flows died the rest ran unevenly, so only a hop that carried nothing stands out.
        """
        siblings = defaultdict(list)
        for hop in filter(share.__contains__, hops_of(*leg)):
            siblings[(hop.sender if leg[1] else hop.receiver).node].append(hop)
            # Too little load to prove it, but enough to show that the hash had starved it.
            if hop in self._missed and share[hop] >= self._missed[hop]:
                self.ledger.against.pop(hop, None)
        starved = {}
        for hops in siblings.values():
            usual = min(median_high(share[hop] for hop in hops), 1)
            limit = self.profile.limits.share_of_siblings * usual
            for hop in hops if usual >= (FULL / 2 if disturbed else FULL) else ():
                fair = self._column[upper_switch(hop, leg)] not in unfair
                if fair and not disturbed:
                    self._at_first.setdefault(hop, share[hop] < limit)
                if share[hop] >= max(limit, FULL):
                    self.ledger.clear([hop])
                elif fair and share[hop] < (UNUSED if disturbed else limit):
                    gbps, self._missed[hop] = self.routes.gbps(hop), max(self._missed[hop], limit)
                    carried, least = round(share[hop] * gbps, 1), round(limit * gbps, 1)
                    starved[hop] = Evidence(f"{hop}, by its byte counter", carried, least, "Gb/s")
        return {hop: seen for hop, seen in starved.items() if hop not in self.ledger.proven}

    def _judge_route(
        self,
        readings: list[Reading],
        legs: list[Leg],
        loads: Mapping[Hop, Load],
        fast: Collection[Leg],
    ) -> None:
        """All of a group's uplinks stand as one hop, for faults that no counter singles out.

        The `fast` legs carried some other route at its rate just now, so they were not too full.
        """
        flow = readings[0].flow
        failed = [reading for reading in readings if reading.failure]
        rail_of = self.routes.rail_of
        across = any(rail_of[r.flow.source] != rail_of[r.flow.target] for r in failed)
        if across and flow.source.gid_index is not None:
            self.unrouted = True
            return
        bundles = tuple(bundle(*leg) for leg in legs)
        for leg in bundles if failed else ():
            self.failing[leg].add(self._turn)
        dead = 3 * len(failed) >= len(readings)
        if not dead and _kept_up(readings, legs):
            self.ledger.clear(bundles if not failed else ())
            return
        moved = {
            leg: [loads[h].gigabits for h in hops_of(*leg) if h in loads]
            for leg in legs
            if leg not in fast
        }
        # Uplinks that were full, with our traffic or another's, held nothing back.
        quiet = dead or all(
            gigabits and sum(gigabits) < FULL * group.gbps * self.profile.traffic.seconds
            for (group, _), gigabits in moved.items()
        )
        worst = min(readings, key=lambda reading: reading.value or 0)
        evidence = (shown(worst, _limit(flow, legs)),)
        self.ledger.strike(Strike(bundles, evidence, self._turn, quiet, "dead" if dead else "slow"))


def _limit(flow: Flow, legs: list[Leg]) -> float:
    return FULL * min(flow.gbps, *(group.gbps for group, _ in legs))


def _kept_up(readings: list[Reading], legs: list[Leg]) -> bool:
    return median(reading.value or 0 for reading in readings) >= _limit(readings[0].flow, legs)
