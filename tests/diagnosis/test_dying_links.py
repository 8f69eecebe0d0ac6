"""Links that stop carrying anything in the middle of a run, and stay up."""

import pytest

from fabricprobe.simulator.cluster import SimulatedCluster
from fabricprobe.simulator.scenario import Scenario
from tests.support import Tampered, blamed, fault, places, simulate

TRAFFIC = ("ping", "rping", "ib_write_bw", "ib_read_bw", "ib_write_lat")


class Dying:
    """From the first flow of one tool on, all flows meet the faults."""

    def __init__(self, healthy, broken, tool):
        self.healthy, self.broken, self.tool = healthy, broken, tool
        self.dead = False

    def run(self, steps):
        flows = {step.tool for step in steps if step.server}
        self.dead |= self.tool in flows
        traffic = all(step.tool in TRAFFIC for step in steps)
        return (self.broken if self.dead and traffic else self.healthy).run(steps)


def dies_at(tool, faults, **keys):
    broken = SimulatedCluster(Scenario(faults=faults, **keys))
    return simulate(wrap=lambda healthy: Dying(healthy, broken, tool), **keys)


@pytest.mark.parametrize("tool", ["ib_write_bw", "ib_read_bw", "ib_write_lat"])
@pytest.mark.parametrize("fabric", ["roce", "infiniband"])
@pytest.mark.parametrize("nodes", [4, 20])
def test_it_is_named_once_whenever_it_dies(tool, fabric, nodes):
    faults = [fault(3, 1, bandwidth=0)]
    result = dies_at(tool, faults, nodes=nodes, rails=2, leaf_size=8, fabric=fabric)
    assert (result.verdict, blamed(result)) == ("fault", places(faults))
    assert len(result.findings) == 1


def test_between_two_hosts_both_ends_are_listed():
    result = dies_at("ib_write_bw", [fault(2, 1, bandwidth=0)], nodes=2, rails=2, fabric="roce")
    assert (result.verdict, blamed(result)) == ("fault", places([fault(1, 1), fault(2, 1)]))


def test_a_firewall_that_stops_only_the_handshake_is_no_fault():
    def refused(output):
        step = output.step
        if (
            step.tool.startswith("ib_")
            and step.server
            and "gpu0003" in (step.host, step.server.host)
        ):
            output.status, output.stdout = 1, ""
            output.stderr = f"Couldn't connect to {step.argv[-1]}:18515\n"
        return output

    result = simulate(nodes=6, rails=2, fabric="roce", wrap=lambda c: Tampered(c, refused))
    assert (result.verdict, result.findings) == ("incomplete", [])
