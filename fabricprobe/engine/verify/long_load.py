"""Loads the repaired links both ways, in slices, for long enough to bound their error rate."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator

from fabricprobe.diagnosis.flicker import Tally
from fabricprobe.engine.growth import Growth, Readings
from fabricprobe.engine.loads import Loads
from fabricprobe.engine.soak import load_for
from fabricprobe.model.result import Check, Evidence
from fabricprobe.model.topology import End, Hop
from fabricprobe.model.traffic import BANDWIDTH_TOOLS, Rail
from fabricprobe.planning.patterns import by_leaf, cover
from fabricprobe.planning.rounds import Round, pack
from fabricprobe.rules import counters
from fabricprobe.rules.proof import CONFIDENCE, error_rate_below
from fabricprobe.rules.traffic import Bar

STRAY_ERRORS = 2  # befall sound links
SLOW_FLOWS = 3
NO_FLOW = "no flow between the idle, sound hosts crosses it: try --partners or --shared-uplinks"


class LongLoad:
    def __init__(self, loads: Loads, growth: Growth, ends: Collection[End], seconds: float) -> None:
        """`ends` has both ends of each link, where the far one is known."""
        self._loads, self._growth, self._ends = loads, growth, ends
        self._wiring, self._profile = loads.wiring, loads.profile
        self._slices = math.ceil(seconds / self._profile.verify.slice_s)
        self._slice_s = math.ceil(seconds / self._slices)
        self._arrived: Counter[End] = Counter()  # bits, by the end that would count their errors
        self._sent: Counter[End] = Counter()
        self._slow: Counter[End] = Counter()
        self._tally = Tally()
        self.claim = ""

    def run(self, still_ours: Callable[[], bool], check: Check) -> None:
        trunks = [Hop(end, peer) for end in self._ends if (peer := self._trunk_peer(end))]
        self._wiring.meter.restart(end.node for hop in trunks for end in hop)
        before, judged = self._growth.read_now(self._ends), Check(check.name)
        done, after = 0, before
        while done < self._slices and judged.verdict != "fault":
            if not (still_ours() and self._slice(done)):
                break
            done += 1
            # Ever less often, since a subnet's counters are read all at once.
            if done == self._slices or done.bit_count() == 1:
                after = self._growth.read_now(self._ends)
                judged = self._judge(before, after, Check(check.name))
        for hop, load in self._wiring.meter.stop(trunks).items():
            self._sent[hop.sender] = self._arrived[hop.receiver] = int(load.gigabits * 1e9)
        check.findings += [*judged.findings, *self._tally.findings()]
        check.untested += judged.untested
        if check.verdict != "fault":
            self._conclude(before, after, done, check)

    def _slice(self, turn: int) -> bool:
        rounds = list(self._rounds(turn))
        bar, title = Bar(self._profile.limits), "Loading the repaired link"
        for planned in rounds:
            readings = load_for(self._loads, planned, self._slice_s, title)
            self._tally.add(readings, bar, ())
            for reading in readings:
                source, target = reading.flow.source.end, reading.flow.target.end
                bits = int((reading.value or 0) * 1e9 * self._slice_s)
                self._sent[source] += bits
                self._arrived[target] += bits
                if not reading.error and bar.far_too_slow(reading):
                    self._slow.update((source, target))
        return bool(rounds)

    def _rounds(self, turn: int) -> Iterator[Round]:
        """The rings turn the other way each time, so each direction meets two partners."""
        sound = self._loads.sound()
        rings = [
            Rail(ring.name, ring.ports[:: -1 if turn % 2 else 1])
            for rail in sound
            for ring in by_leaf(rail)
            if ring.ports[1:] and any(port.end in self._ends for port in ring.ports)
        ]
        yield from pack(cover(rings, BANDWIDTH_TOOLS[:1], "ring")[0])
        across, ports = Round(), {port for rail in sound for port in rail.ports}
        self._loads.uplinks.load_again(across, ports, self._ends)
        if across.flows:
            yield across

    def _judge(self, before: Readings, after: Readings, check: Check) -> Check:
        seconds, rate = self._slices * self._slice_s, self._profile.verify.bit_error_rate
        for end in (end for end in self._ends if end in before and end in after):
            allowed = max(STRAY_ERRORS, self._growth.gbps(end) * 1e9 * seconds * rate)
            self._growth.judge(end, before, after, allowed, check)
        return check

    def _conclude(self, before: Readings, after: Readings, done: int, check: Check) -> None:
        bounds, errors, one_way = [], 0, False
        for end in sorted(self._ends):
            peer = self._wiring.topology.peer(end) or End("", "")
            bits = self._arrived[end] or self._sent[peer]
            if not (bits and (self._sent[end] or self._arrived[peer])):
                check.skip(*end, NO_FLOW)
            elif self._slow[end] >= SLOW_FLOWS:
                check.skip(*end, f"{self._slow[end]} of its flows were slow, by it or a partner")
            elif end in before and end in after:
                grown = counters.growth(before[end], after[end])
                count = max(0, *(grown.get(name, 0) for name in counters.ERRORS))
                bounds.append(error_rate_below(min(count, 1000), bits))
                errors += count
                one_way |= peer not in after
        if done < self._slices and not check.untested:
            check.skip(
                None, None, f"the load stopped after {done} of {self._slices} slices: {NO_FLOW}"
            )
        if not bounds and not check.untested:
            check.skip(None, None, "no error counter of the link could be read")
        if check.untested:
            return
        bound, most = max(bounds), self._profile.limits.bit_error_rate
        check.figures.append(Evidence("error rate shown", float(f"{bound:.2g}"), most))
        if bound > most:
            check.skip(None, None, f"the load was too short to show an error rate of {most:g}")
        counted = f"{errors or 'No'} error{'s' * (errors > 1)}"
        self.claim = (
            f"{counted} in {done * self._slice_s / 60:.3g} minutes of load both ways: the error"
            f" rate is below {bound:.1e}, with {CONFIDENCE:.0%} confidence."
        )
        if one_way:
            self.claim += " That is towards the host: the switch's counters could not be read."

    def _trunk_peer(self, end: End) -> End | None:
        peer, switches = self._wiring.live.peer(end), self._wiring.live.switches
        return peer if peer and end.node in switches and peer.node in switches else None
