"""Visits that overlap: in the lanes themselves, on real runners, and in a simulated run."""

import json
import sys
from contextlib import closing

import pytest

from fabricprobe.engine.sweep import Night, Sweep
from fabricprobe.inventory.cluster import Tools
from fabricprobe.model.lanes import give_way, together
from fabricprobe.model.steps import Step
from fabricprobe.remote.cluster import RealCluster
from fabricprobe.remote.pipes import local
from tests.support import CHECKS, PROFILE, Tampered, fabricprobe, fault, simulated

AHEAD = ["optics", "accelerators", "npu_links", "settings"]


def waiting(log, name, turns, error=None):
    def work():
        try:
            for _ in range(turns):
                log.append(name)
                give_way()
            if error:
                raise error
        finally:
            log.append(name.upper())

    return work


def test_lanes_take_turns_at_any_depth():
    log = []
    together(waiting(log, "a", 3), lambda: together(waiting(log, "b", 1), waiting(log, "c", 2)))
    assert "".join(log) == "abcaBcaCA"


def test_a_crash_in_one_lane_lets_the_others_finish():
    log = []
    with pytest.raises(ZeroDivisionError):
        together(waiting(log, "a", 1, ZeroDivisionError), waiting(log, "b", 3))
    assert "".join(log) == "abAbbB"


def test_an_interrupt_ends_every_lane_at_once():
    log = []
    with pytest.raises(KeyboardInterrupt):
        together(waiting(log, "a", 1, KeyboardInterrupt), lambda: together(waiting(log, "b", 9)))
    assert "".join(log) == "abAB"


@pytest.fixture
def cluster():
    with closing(RealCluster(local, Tools(python=[sys.executable]), PROFILE.deadlines)) as real:
        yield real


def shell(line):
    return Step("here", "sh", ("sh", "-c", line), 20)


def test_a_visit_can_wait_for_the_later_visits_of_other_lanes(cluster, tmp_path):
    said = {}

    def lane(name, *lines):
        def work():
            said[name] = [output.stdout for line in lines for output in cluster.run([shell(line)])]

        return work

    wait = f"until [ -e {tmp_path}/go ]; do sleep 0.01; done; echo seen"
    together(lane("a", wait), lane("b", wait), lane("c", "echo 1", f"echo 2; touch {tmp_path}/go"))
    assert said == {"a": ["seen\n"], "b": ["seen\n"], "c": ["1\n", "2\n"]}


def test_what_a_visit_left_unread_reaches_no_other(cluster):
    assert next(cluster.run([shell("echo first"), shell("sleep 0.1; echo late")])).stdout
    assert [output.stdout for output in cluster.run([shell("sleep 0.3; echo own")])] == ["own\n"]


def test_a_lost_host_ends_the_visits_of_every_lane(cluster):
    endings = []

    def lane(line):
        return lambda: endings.extend(output.ending for output in cluster.run([shell(line)]))

    together(lane("sleep 15"), lane("kill $PPID; sleep 15"))
    assert endings == ["lost", "lost"]


def accept(ahead, **keys):
    run = simulated(nodes=16, rails=2, **keys)
    run.ahead = ahead
    for check in CHECKS[:6]:
        getattr(run, check)()
    list(map(run.node, AHEAD[1:]))
    looked_s = run.target.cluster.tool_s
    for check in CHECKS[6:]:
        getattr(run, check)()
    return run.result(), looked_s


@pytest.mark.parametrize("fabric", ["infiniband", "roce"])
def test_reading_ahead_saves_time_and_finds_the_same(fabric):
    keys = {"fabric": fabric, "faults": [fault(3, 1, bandwidth=0.5), fault(9, 0, down=True)]}
    (serial, serial_s), (ahead, ahead_s) = accept([], **keys), accept(AHEAD, **keys)
    assert [f.id for f in ahead.findings] == [f.id for f in serial.findings] != []
    assert ahead.untested == serial.untested
    assert ahead_s < serial_s - 1


def test_an_interrupt_while_reading_ahead_passes_no_check_that_was_under_way():
    def interrupt(output):
        if output.step.tool == "mlxlink":
            raise KeyboardInterrupt
        return output

    run = simulated(nodes=4, fabric="roce", wrap=lambda cluster: Tampered(cluster, interrupt))
    run.ahead = AHEAD
    with pytest.raises(KeyboardInterrupt):
        run.cabling()
    assert {gap.check for gap in run.result().untested} == {"cabling", "accelerators"}


def test_a_sweep_asks_a_subnet_only_four_things_at_once():
    under_way, counts = [], []

    class Counting(Tampered):
        def run(self, steps):
            in_band = [s for s in steps if s.tool == "perfquery" or "lid-" in " ".join(s.argv)]
            under_way.extend(in_band)
            counts.append(len(under_way))
            yield from self.cluster.run(steps)
            list(map(under_way.remove, in_band))

    target = simulated(nodes=32, rails=1, leaf_size=8, wrap=lambda c: Counting(c, None)).target
    sweep = Sweep(Night({}), target)
    sweep.ahead = ["switch_optics"]
    sweep.load()
    assert max(counts) == 4 and sweep.result().uplinks_loaded == 32


def test_a_check_that_was_not_selected_does_not_run_ahead(tmp_path):
    scenario = tmp_path / "cluster.yaml"
    scenario.write_text("nodes: 2")
    chosen = ("-k", "cabling or npu", "--simulate", scenario, "--state", tmp_path, "--json")
    checks = json.loads(fabricprobe("accept", *chosen).stdout)["scope"]["checks"]
    assert "cabling" in checks and not {"optics", "settings"}.intersection(checks)
