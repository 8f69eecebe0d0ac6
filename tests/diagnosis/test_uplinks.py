"""The whole loop on the simulator, for the links between switches."""

from collections import Counter
from dataclasses import replace

import pytest

from tests.support import PROFILE, Tampered, blamed, fault, places, simulate, three_bad_ports

SMALL = {"nodes": 32, "rails": 1, "leaf_size": 8, "spines": 8}
ROUTINGS = [
    {"routing": "static"},
    {"routing": "static", "tables": "minhop"},
    {"routing": "static", "tiers": 3, "pod_size": 2},
    {"routing": "adaptive"},
    {"routing": "adaptive", "tiers": 3, "pod_size": 2},
    {"routing": "ecmp", "fabric": "roce", "switch_os": "cumulus"},
]
every_routing = pytest.mark.parametrize("keys", ROUTINGS, ids=str)


def uplink(leaf=2, port=11, **effect):
    return {"part": "cable", "node": f"leaf{leaf:02}", "port": port, **effect}


def all_uplinks(leaf, **effect):
    return [uplink(leaf, port, **effect) for port in range(9, 17)]


def of_spine(number, ports, **effect):
    return [{"part": "cable", "node": f"spine{number:02}", "port": p, **effect} for p in ports]


def faults_of(result):
    return [finding for finding in result.findings if finding.severity == "fault"]


def first_places(result):
    firsts = (finding.suspects[0] for finding in faults_of(result))
    lower = (min((s.node, s.port), (s.peer_node, s.peer_port)) for s in firsts)  # host, leaf, spine
    return [(node, port.removeprefix("swp")) for node, port in lower]


@every_routing
@pytest.mark.parametrize("shape", [{}, {"oversubscription": 2, "spines": 4}], ids=str)
def test_every_uplink_of_a_healthy_fabric_is_loaded_both_ways(keys, shape):
    result = simulate(**SMALL | keys | shape)
    assert (result.verdict, result.findings) == ("pass", [])
    assert {row.routing for row in result.uplinks} == {
        "static" if keys["routing"] == "static" else "spread"
    }
    of_leaves = [row for row in result.uplinks if row.node.startswith("leaf")]
    assert len(of_leaves) == 32 // shape.get("oversubscription", 1)
    assert all(row.loaded for row in of_leaves) or keys.get("tables") == "minhop"


@every_routing
@pytest.mark.parametrize(
    "effect",
    [{"bandwidth": 0.4}, {"errors_per_s": 200, "direction": "receive"}, {"width": 2}],
    ids=str,
)
def test_a_bad_uplink_is_the_one_finding(keys, effect):
    result = simulate(**SMALL | keys, faults=[uplink(**effect)])
    assert first_places(result) == [("leaf02", "11")]
    assert result.findings[0].suspects[0].peer_node.startswith("spine")


@pytest.mark.parametrize("direction", ["send", "receive"])
def test_a_fault_in_one_direction_says_which(direction):
    (finding,) = simulate(**SMALL, faults=[uplink(bandwidth=0.4, direction=direction)]).findings
    assert f"rate from {'leaf02' if direction == 'send' else 'spine'}" in finding.summary


def test_bad_ports_and_bad_uplinks_at_once():
    faults = [uplink(bandwidth=0.5), uplink(4, 9, bandwidth=0), fault(12, 0, bandwidth=0.5)]
    found = first_places(simulate(**SMALL, faults=faults))
    assert sorted(found) == [("gpu0012", "mlx5_0"), ("leaf02", "11"), ("leaf04", "9")]


def test_hops_that_no_flow_separates_are_one_finding_until_counters_decide():
    two_leaves = SMALL | {"nodes": 16}
    (finding,) = simulate(**two_leaves, faults=[uplink(bandwidth=0.4)]).findings
    assert {suspect.node for suspect in finding.suspects} == {"leaf01", "leaf02"}
    result = simulate(**two_leaves, faults=[uplink(bandwidth=0.4, errors_per_s=100)])
    assert first_places(result) == [("leaf02", "11")]


def test_an_uplink_that_drops_large_packets_points_at_its_mtu():
    (finding,) = faults_of(simulate(**SMALL, faults=[uplink(mtu=1024) | {"part": "config"}]))
    assert (finding.id, finding.suspects[0].part) == ("leaf02:11:size", "config")


def test_with_one_leaf_to_a_rail_the_uplinks_are_loaded_across_rails():
    result = simulate(nodes=8, rails=4, planes=1, leaf_size=8, faults=[uplink(bandwidth=0.4)])
    assert first_places(result) == [("leaf02", "11")]


def test_a_leaf_with_one_port_loads_all_its_uplinks_in_few_rounds():
    result = simulate(nodes=33, rails=1, outliers=0)
    assert all(row.loaded_up for row in result.uplinks if row.node == "leaf02")
    assert result.timing.rounds <= 9
    assert any(
        "no flow between" in note for note in result.all_left_out
    )  # one LID has one way down


@every_routing
def test_uplinks_that_others_use_get_no_load_unless_asked(keys):
    busy = SMALL | keys | {"background": [{"share": 0.4}]}
    crossed = []

    def note(output):
        step = output.step
        if step.server and step.tool.endswith("_bw"):
            crossed.append(len({(int(s.host[3:]) - 1) // 8 for s in (step, step.server)}) > 1)
        return output

    result = simulate(**busy, wrap=lambda cluster: Tampered(cluster, note))
    assert (result.verdict, result.uplinks_loaded, any(crossed)) == ("pass", 0, False)
    assert any("--shared-uplinks" in note for note in result.all_left_out)
    asked = simulate(**busy, asked=["shared_uplinks"], faults=[uplink(errors_per_s=200)])
    assert first_places(asked) == [("leaf02", "11")]
    assert asked.uplinks_loaded


@every_routing
@pytest.mark.parametrize("from_s", [4, 7])
def test_traffic_that_starts_in_mid_run_is_no_fault(keys, from_s):
    burst = {"share": 0.7, "links": 0.3, "from_s": from_s}
    assert faults_of(simulate(**SMALL | keys, background=[burst])) == []


def test_uplinks_in_doubt_at_the_limit_of_rounds_are_untested():
    traffic = PROFILE.traffic.model_copy(update={"retest_rounds": 1, "uplink_rounds": 1})
    profile = PROFILE.model_copy(update={"traffic": traffic})
    result = simulate(**SMALL, profile=profile, faults=[uplink(bandwidth=0.4)])
    assert result.verdict == "incomplete"
    assert ("leaf02", "11") in {(gap.node, gap.port) for gap in result.untested}


def test_a_profile_can_require_the_switches():
    profile = PROFILE.model_copy(update={"require": ("switches",)})
    assert simulate(**SMALL, switch_access=False).verdict == "pass"
    assert simulate(**SMALL, switch_access=False, profile=profile).verdict == "incomplete"
    assert simulate(**SMALL, profile=profile).verdict == "pass"


@pytest.mark.parametrize("routing", ["static", "adaptive"])
def test_1024_nodes_take_at_most_eight_rounds(routing):
    faults = [*three_bad_ports(1024, 1), uplink(7, 40, bandwidth=0.5)]
    result = simulate(nodes=1024, routing=routing, faults=faults)
    assert sorted(first_places(result)) == sorted((f["node"], str(f["port"])) for f in faults)
    assert result.timing.rounds <= 8
    assert result.uplinks_loaded >= 8192 - len(faults)


@pytest.mark.parametrize("seed", range(4))
def test_an_uplink_that_swallows_traffic_under_ecmp_is_named(seed):
    result = simulate(
        **SMALL, fabric="roce", switch_os="cumulus", seed=seed, faults=[uplink(bandwidth=0)]
    )
    assert first_places(result) == [("leaf02", "11")]


@every_routing
def test_a_job_that_starts_in_mid_run_is_soon_left_alone(keys):
    result = simulate(**SMALL | keys, background=[{"share": 0.5, "from_s": 6}])
    assert (result.verdict, faults_of(result)) == ("pass", [])
    assert result.timing.rounds <= 12


def test_uplinks_whose_traffic_cannot_be_seen_get_no_load_and_no_pass():
    def change(output):
        return replace(output, status=1, stdout="") if output.step.tool == "perfquery" else output

    result = simulate(**SMALL, wrap=lambda cluster: Tampered(cluster, change))
    assert (result.verdict, result.timing.rounds) == ("incomplete", 2)


def test_a_profile_can_require_that_uplinks_be_loaded():
    profile = PROFILE.model_copy(update={"require": ("uplinks",)})
    assert simulate(**SMALL, profile=profile).verdict == "pass"
    assert simulate(**SMALL, profile=profile, background=[{"share": 0.1}]).verdict == "incomplete"


@pytest.mark.parametrize("fabric", ["infiniband", "roce"])
@pytest.mark.parametrize(
    "planted",
    [{"part": "switch", "node": "leaf04", "unreachable": True}, uplink(1, down=True)],
    ids=["silent leaf", "down uplink"],
)
def test_trouble_that_two_hosts_cannot_reach_does_not_fail_them(fabric, planted):
    keys = SMALL | {"fabric": fabric, "faults": [planted]}
    assert simulate(**keys, hosts=["gpu0001", "gpu0002"]).verdict == "pass"
    assert simulate(**keys).verdict != "pass"


def test_no_switches_asks_none():
    tools = set()

    def note(output):
        tools.add(output.step.tool)
        return output

    result = simulate(**SMALL, asked=["no_switches"], wrap=lambda c: Tampered(c, note))
    assert (result.verdict, result.uplinks) == ("pass", ())
    assert tools.isdisjoint({"sminfo", "ibnetdiscover", "perfquery", "ibqueryerrors"})


@pytest.mark.parametrize("spines", [1, 2, 8])
@pytest.mark.parametrize("plan", [False, True])
def test_a_dead_spine_is_never_a_pass(spines, plan):
    planted = [{"part": "switch", "node": "spine01", "down": True}]
    result = simulate(**SMALL | {"spines": spines}, fabric="roce", plan=plan, faults=planted)
    assert result.verdict != "pass"
    assert not plan or ("spine01", None) in {
        (f.suspects[0].node, f.suspects[0].port) for f in faults_of(result)
    }


def test_a_dead_core_does_not_blame_the_spines_that_it_starves():
    planted = [{"part": "switch", "node": "core01", "down": True}]
    keys = {"routing": "adaptive", "tiers": 3, "pod_size": 4, "leaf_size": 16, "spines": 4}
    result = simulate(nodes=128, rails=1, plan=True, faults=planted, **keys)
    assert [finding.suspects[0].node for finding in faults_of(result)] == ["core01"]


def test_later_rounds_load_only_the_leaves_that_are_in_doubt():
    flows = Counter()

    def count(output):
        if output.step.argv[3:4] == ("labelled",) and output.step.server:
            flows[output.clock_s] += 1
        return output

    keys = SMALL | {"nodes": 128, "fabric": "roce", "routing": "ecmp", "switch_os": "cumulus"}
    bad = [uplink(port="swp11", bandwidth=0.3)]
    result = simulate(**keys, faults=bad, wrap=lambda cluster: Tampered(cluster, count))
    assert first_places(result) == [("leaf02", "11")]
    first, *_, last = flows.values()
    assert first > 100 and last <= 3 * 2 * SMALL["leaf_size"]


@pytest.mark.parametrize("seed", range(3))
def test_two_bad_uplinks_in_two_pods_do_not_blame_the_leaves_beside_them(seed):
    keys = SMALL | {"spines": 4, "routing": "adaptive", "tiers": 3, "pod_size": 2, "seed": seed}
    bad = [uplink(3, 10, bandwidth=0.3), uplink(2, 10, bandwidth=0.4, direction="receive")]
    assert sorted(first_places(simulate(**keys, faults=bad))) == [
        ("leaf02", "10"),
        ("leaf03", "10"),
    ]


@pytest.mark.parametrize("routing", [ROUTINGS[3], ROUTINGS[5]], ids=str)
def test_a_leaf_that_meets_a_bad_uplink_in_every_round_is_not_blamed_for_it(routing):
    keys = SMALL | routing | {"tiers": 3, "pod_size": 3, "seed": 82}  # leaf04 is a pod of its own
    assert first_places(simulate(**keys, faults=[uplink(bandwidth=0.3)])) == [("leaf02", "11")]


@pytest.mark.parametrize("leaf", [1, 2, 4])
@pytest.mark.parametrize("keys", [ROUTINGS[0], ROUTINGS[3]], ids=str)
def test_a_leaf_that_no_large_packet_leaves_is_named_whichever_it_is(keys, leaf):
    """The first leaf sends the flow that shows whether traffic keeps to the tables."""
    faults = all_uplinks(leaf, mtu=1024)
    result = simulate(**SMALL | keys, faults=faults)
    named = {(s.node, s.peer_node) for f in faults_of(result) for s in f.suspects[:1]}
    assert result.verdict == "fault"
    assert all(f"leaf{leaf:02}" in nodes for nodes in named)


@pytest.mark.parametrize("keys", [ROUTINGS[0], ROUTINGS[3]], ids=str)
def test_two_leaves_that_exchange_no_large_packet_are_a_fault(keys):
    faults = all_uplinks(1, mtu=1024)
    assert simulate(**SMALL | keys | {"nodes": 16}, faults=faults).verdict == "fault"


@pytest.mark.parametrize("leaf", [1, 3])
def test_paths_that_fail_across_a_bad_leaf_are_that_leafs_finding(leaf):
    result = simulate(**SMALL, routing="adaptive", faults=[uplink(leaf, 9, bandwidth=0)])
    assert [finding.place for finding in result.findings] == [f"leaf{leaf:02} uplinks"]


@pytest.mark.parametrize("keys", [ROUTINGS[4], ROUTINGS[5] | {"tiers": 3, "pod_size": 2}], ids=str)
def test_two_bad_uplinks_of_one_pod_do_not_blame_their_column_in_the_other(keys):
    port = "swp11" if "fabric" in keys else 11
    faults = [uplink(leaf, port, bandwidth=0.4, direction="receive") for leaf in (1, 2)]
    result = simulate(**SMALL | keys, faults=faults)
    assert sorted(first_places(result)) == [("leaf01", "11"), ("leaf02", "11")]


def test_a_slow_leaf_is_a_fault_though_its_pod_is_more_than_half_full():
    result = simulate(**SMALL | ROUTINGS[4], faults=all_uplinks(1, bandwidth=0.3))
    assert [finding.id for finding in faults_of(result)] == ["leaf01:uplinks:slow"]


@every_routing
@pytest.mark.parametrize("share", [0, 0.05])
def test_a_port_alone_under_its_leaf_is_not_blamed_for_its_partners_leaf(keys, share):
    names = (f"swp{port}" if "fabric" in keys else port for port in range(9, 17))
    faults = [uplink(2, name, bandwidth=share) for name in names]
    result = simulate(**SMALL | keys | {"nodes": 17}, faults=faults)
    assert result.verdict == "fault"
    assert "gpu0017" not in {finding.suspects[0].node for finding in result.findings}


def test_a_port_alone_under_its_leaf_says_that_the_uplinks_may_be_the_cause():
    (finding,) = simulate(**SMALL | {"nodes": 17}, faults=all_uplinks(3, bandwidth=0.3)).findings
    assert "No flow could tell its link from the uplinks of leaf03" in finding.summary
    (finding,) = simulate(**SMALL, faults=[fault(17, 0, bandwidth=0.3)]).findings
    assert "uplinks" not in finding.summary


@pytest.mark.parametrize("leaf", [1, 2])
def test_of_two_leaves_that_no_flow_tells_apart_both_are_listed(leaf):
    faults = all_uplinks(leaf, bandwidth=0.3, direction="receive")
    (finding,) = simulate(**SMALL | {"nodes": 16}, faults=faults).findings
    assert {suspect.node for suspect in finding.suspects[:2]} == {"leaf01", "leaf02"}


def test_an_uplink_that_only_met_unproven_ones_lists_them_too():
    faults = [uplink(1, port, bandwidth=0.3, direction="send") for port in range(9, 13)]
    shape = {"nodes": 16, "spines": 2, "oversubscription": 2, "tables": "minhop"}
    result = simulate(**SMALL | shape, faults=faults)
    assert result.verdict == "fault"
    assert all("leaf01" in {s.node for s in finding.suspects} for finding in faults_of(result))


def test_many_leaves_that_fail_as_a_whole_point_at_their_spines():
    faults = of_spine(1, range(1, 25), bandwidth=0, direction="send")
    shape = {"nodes": 48, "spines": 2, "routing": "adaptive"}
    (finding,) = faults_of(simulate(**SMALL | shape, faults=faults))
    assert [suspect.node for suspect in finding.suspects[:2]] == ["spine01", "spine02"]


def test_leaves_that_fail_across_a_spine_that_drops_are_that_spines_finding():
    shape = {"nodes": 24, "spines": 4, "routing": "adaptive"}
    (finding,) = faults_of(simulate(**SMALL | shape, faults=of_spine(2, [1, 2, 3], mtu=1024)))
    assert finding.suspects[0].node == "spine02"


@pytest.mark.parametrize("tables", ["ftree", "minhop"])
@pytest.mark.parametrize("leaf", [1, 2])
def test_a_dead_uplink_on_the_first_ports_way_back_is_the_one_finding(tables, leaf):
    shape = {"nodes": 16, "spines": 4, "tables": tables}
    result = simulate(**SMALL | shape, faults=[uplink(leaf, 9, bandwidth=0)])
    (finding,) = faults_of(result)
    assert (f"leaf{leaf:02}", "9") in {(s.node, s.port) for s in finding.suspects}
    assert {row.routing for row in result.uplinks} == {"static"}


@every_routing
@pytest.mark.parametrize("node", [1, 12, 32])
@pytest.mark.parametrize(
    "effect",
    [{"bandwidth": 0}, *({"bandwidth": 0.5, "direction": way} for way in ("send", "receive"))],
    ids=str,
)
def test_a_card_that_fails_only_reads_is_not_taken_for_an_uplink(keys, node, effect):
    faults = [fault(node, 0, "card", reads_only=True, **effect)]
    result = simulate(**SMALL | keys, faults=faults)
    assert (result.verdict, blamed(result), result.untested) == ("fault", places(faults), [])


@pytest.mark.parametrize("effect", [{"bandwidth": 0.3}, {"mtu": 1024}], ids=str)
def test_three_bad_leaves_do_not_blame_the_spines_that_others_cross_well(effect):
    faults = [one for leaf in (2, 4, 6) for one in all_uplinks(leaf, **effect)]
    result = simulate(**SMALL | {"nodes": 64}, routing="adaptive", seed=1, faults=faults)
    assert sorted(f.suspects[0].node for f in faults_of(result)) == ["leaf02", "leaf04", "leaf06"]


@pytest.mark.parametrize("keys", [ROUTINGS[0], ROUTINGS[3], ROUTINGS[5]], ids=str)
@pytest.mark.parametrize(("nodes", "leaf_size"), [(9, 4), (2, 1), (4, 1)])
@pytest.mark.parametrize(("asked", "from_s"), [([], 7), (["shared_uplinks"], 0)])
def test_other_traffic_does_not_fail_a_port_alone_under_its_leaf(
    keys, nodes, leaf_size, asked, from_s
):
    background = [{"share": 0.8, "links": 1, "from_s": from_s}]
    shape = {"nodes": nodes, "rails": 1, "leaf_size": leaf_size}
    assert faults_of(simulate(**shape | keys, asked=asked, background=background)) == []


@pytest.mark.parametrize("part", ["cable", "card"])
def test_a_little_other_traffic_excuses_no_slow_port(part):
    faults, background = [fault(9, 0, part, bandwidth=0.3)], [{"share": 0.05, "links": 1}]
    result = simulate(
        nodes=9,
        rails=1,
        leaf_size=4,
        asked=["shared_uplinks"],
        background=background,
        faults=faults,
    )
    assert (result.verdict, blamed(result)) == ("fault", places(faults))
