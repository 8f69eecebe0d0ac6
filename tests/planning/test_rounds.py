import random
from collections import Counter

import pytest

from fabricprobe.model.traffic import BANDWIDTH_TOOLS, Flow, Port, Rail
from fabricprobe.planning.patterns import PATTERNS, cover
from fabricprobe.planning.rounds import pack


def rails_of(nodes, count, per_link=1):
    def port(node, rail):
        return Port(f"n{node}", f"r{rail}", 400, pcie_links=((f"link{rail // per_link}", 430),))

    return [
        Rail(f"r{rail}", tuple(port(node, rail) for node in range(nodes))) for rail in range(count)
    ]


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("seed", range(12))
def test_every_port_is_loaded_both_ways_and_nothing_is_overloaded(pattern, seed):
    chooser = random.Random(seed)
    per_link = chooser.choice([1, 2])
    rails = rails_of(chooser.randint(2, 13), chooser.randint(1, 4), per_link)
    ports = {port for rail in rails for port in rail.ports}
    for flows in cover(rails, BANDWIDTH_TOOLS, pattern):
        assert {flow.source for flow in flows} == {flow.target for flow in flows} == ports
        assert all(f.source.name == f.target.name and not f.loopback for f in flows)
        rounds = pack(flows)
        assert Counter(flow for planned in rounds for flow in planned.flows) == Counter(flows)
        for planned in rounds:
            use = Counter((p.node, p.pcie_links, way) for f in planned.flows for p, way in f.ends)
            assert set(use.values()) == {1}


@pytest.mark.parametrize(
    ("pattern", "per_link", "rounds"),
    [("ring", 1, 1), ("pairwise", 1, 1), ("all-pairs", 1, 8), ("ring", 2, 2)],
)
def test_rails_run_at_once_unless_they_share_a_link(pattern, per_link, rounds):
    (flows,) = cover(rails_of(9, 8, per_link), BANDWIDTH_TOOLS[:1], pattern)
    assert len(pack(flows)) == rounds


def test_all_pairs_has_every_ordered_pair_once():
    (flows,) = cover(rails_of(7, 1), BANDWIDTH_TOOLS[:1], "all-pairs")
    assert len(flows) == len(set(flows)) == 42


def test_flows_are_alone_only_when_no_other_can_share_an_uplink():
    a, b, c, d = (Port(name, "r0", 400) for name in "abcd")
    e, f = (Port(name, "r0", 400, switch="leaf") for name in "ef")

    def alone(*pairs):
        (planned,) = pack(Flow("ib_write_bw", *pair) for pair in pairs)
        return {(flow.source, flow.target) for flow in planned.alone()}

    assert alone((a, b), (c, d), (e, f)) == {(e, f)}
    assert alone((a, b), (b, c), (d, d)) == {(a, b), (b, c), (d, d)}
