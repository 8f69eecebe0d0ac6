import gzip
import json
from dataclasses import replace

import pytest

from fabricprobe.actions.scheduler import SchedulerError
from fabricprobe.history.store import History
from tests.daily.site import Roster, Site, loaded
from tests.support import PROFILE, Tampered, fabricprobe, fault

ALL = {f"gpu{number:04}" for number in range(1, 7)}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def busy(*nodes):
    return [fault(node, None, "host", busy=True) for node in nodes]


def test_thirty_nights(tmp_path):
    site, first, told = Site(tmp_path, nodes=12), {}, []
    for night in range(30):
        faults = [
            fault(2, 0, "optic", fade_db=0.3 * night + 0.01),
            fault(5, 1, "card", bandwidth=0.99**night),
            fault(8, 0, old_errors=900 if night < 12 else 0),
            fault(11, 1, errors_per_s=400),
        ]
        result = site.sweep(*faults, uptime_s=86400 * (night + 7 if night < 12 else night - 11))
        told += [(night, one.id) for one in result.changes.new]
        for finding in result.findings:
            assert not finding.id.startswith(("gpu0008", "leaf01:8"))
        for row in result.ends:
            if row.peer == ("gpu0002", "mlx5_0") and row.values["errors"]:
                first.setdefault("lost frames", night)
        for check in result.checks:
            for node in {
                s.peer_node if s.on_switch else s.node for f in check.findings for s in f.suspects
            }:
                first.setdefault((node, check.name), night)
    assert first["gpu0002", "history"] + 7 <= first["lost frames"]
    assert first["gpu0005", "history"] <= 6
    assert [night for night, name in told if name.startswith("gpu0011")] == [0]
    assert "gpu0011:mlx5_1:errors" in [one.id for one in result.changes.still_open]


def test_a_decline_of_every_port_is_caught_while_each_still_meets_its_limit(site):
    for night in range(9):
        result = site.sweep(*(fault(n, None, "card", bandwidth=0.99**night) for n in range(1, 7)))
    assert result.verdict == "pass"
    assert {check.name for check in result.checks if check.findings} == {"history"}


def test_a_healthy_month_raises_nothing(site):
    for _ in range(30):
        result = site.sweep()
        assert (result.verdict, result.findings, result.trends) == ("pass", [], ())


def test_a_busy_host_is_read_and_counts_by_the_age_of_its_last_load(site):
    first = site.sweep(*busy(3))
    assert first.verdict == "incomplete" and loaded(first) == ALL - {"gpu0003"}
    assert "never loaded" in first.untested[0].reason
    assert site.sweep().verdict == "pass"
    verdicts = [site.sweep(*busy(3)).verdict for _ in range(8)]
    assert verdicts == ["pass"] * 7 + ["incomplete"]
    dim = site.sweep(*busy(3), fault(3, 0, loss_db=9.5, direction="receive"))
    assert dim.findings[0].place == "gpu0003 mlx5_0" and "gpu0003" not in loaded(dim)


def test_one_idle_host_is_no_cause_for_alarm(site):
    site.sweep()
    result = site.sweep(*busy(1, 2, 3, 4, 5))
    assert (result.verdict, result.timing.rounds) == ("pass", 0)


def test_a_short_budget_takes_the_longest_untested_first(site):
    budget_s = next(s for s in range(1, 60) if len(loaded(site.sweep(budget_s=s, batch=2))) == 2)
    nights = [site.sweep(budget_s=budget_s, batch=2) for _ in range(3)]
    assert [min(loaded(night)) for night in nights] == ["gpu0003", "gpu0005", "gpu0001"]
    assert [night.verdict for night in nights] == ["incomplete", "pass", "pass"]


def test_a_doubt_that_the_budget_cut_off_is_no_pass(site):
    site.sweep()
    for budget_s in range(3, 18):
        result = site.sweep(fault(2, 0, bandwidth=0.5), budget_s=budget_s)
        assert result.verdict != "pass" or "gpu0002" not in loaded(result)
        assert result.timing.traffic_s <= budget_s


def test_batches_leave_no_host_without_a_partner(tmp_path):
    result = Site(tmp_path, nodes=5).sweep(batch=2)
    assert (result.verdict, len(loaded(result))) == ("pass", 5)


def test_only_held_hosts_get_a_load_and_only_while_they_are_held(site):
    roster = Roster(6, busy=["gpu0001"], drained=["gpu0002"], snatched=["gpu0003"])

    def watch(output):
        assert not output.step.server or (roster.holding and output.step.host in roster.holds[-1])
        return output

    result = site.sweep(scheduler=roster, wrap=lambda cluster: Tampered(cluster, watch))
    assert loaded(result) == {"gpu0004", "gpu0005", "gpu0006"} and not roster.holding


def test_a_scheduler_that_does_not_answer_stops_the_load_and_not_the_reading(site):
    class Silent:
        def states(self):
            raise SchedulerError("sinfo took over 120 s")

    result = site.sweep(fault(4, 1, down=True), scheduler=Silent())
    assert result.findings[0].id == "gpu0004:mlx5_1:down" and not loaded(result)
    assert "sinfo took over" in result.untested[0].reason


def test_a_host_that_another_run_has_is_left_alone(site):
    def taken(output):
        return (
            replace(output, status=1) if output.step.claim and "2" in output.step.host else output
        )

    result = site.sweep(wrap=lambda cluster: Tampered(cluster, taken))
    assert loaded(result) == ALL - {"gpu0002"}


def test_a_large_fabrics_switch_modules_take_turns(site):
    few = PROFILE.sweep.model_copy(update={"switch_modules": 4})
    profile, read = PROFILE.model_copy(update={"sweep": few}), []
    for _ in range(3):
        ends = site.sweep(profile=profile).ends
        read.append({row.end for row in ends if row.on_switch and "rx_dbm" in row.values})
    assert [len(night) for night in read] == [4, 4, 4] and len(set().union(*read)) == 12


def test_switch_modules_are_read_beside_the_load(tmp_path):
    hot = {"part": "optic", "node": "leaf01", "port": "3", "temperature_c": 78}
    scenario = tmp_path / "cluster.yaml"
    scenario.write_text(json.dumps({"nodes": 16, "rails": 2, "faults": [hot]}))
    given = ("--simulate", scenario, "--state", tmp_path, "--out", tmp_path, "--json")
    result = json.loads(fabricprobe("sweep", *given).stdout)
    assert result["checks"]["optics"] == "fault" and len(result["findings"]) == 1
    with gzip.open(tmp_path / "raw.jsonl.gz") as lines:
        visits = [json.loads(line)["visit"] for line in lines]
    first, last = (v.index("Reading the switches' modules") for v in (visits, visits[::-1]))
    assert "Covering with ib_write_bw" in visits[first:-last]


def test_the_commands_find_a_fault_and_prove_its_repair(tmp_path):
    scenario = tmp_path / "cluster.yaml"

    def run(*argv, faults=()):
        scenario.write_text(json.dumps({"nodes": 4, "rails": 2, "faults": list(faults)}))
        done = fabricprobe(*argv, "--simulate", scenario, "--state", tmp_path, "--json")
        return done.returncode, json.loads(done.stdout)

    status, swept = run("sweep", faults=[fault(3, 1, bandwidth=0.5)])
    (finding,) = swept["findings"]
    assert status == 1 and [one["id"] for one in swept["changes"]["new"]] == [finding["id"]]
    status, proof = run("verify", finding["id"], "--did", "Fiber")
    assert status == 0 and f"Closed: {finding['id']}." in proof["notes"]
    assert run("verify", "-w", "gpu0002", "--duration", "1m")[0] == 0


def test_a_damaged_history_costs_no_sweep(tmp_path):
    (tmp_path / "cluster.yaml").write_text("nodes: 2\nrails: 1\n")
    History(tmp_path, True).path.parent.mkdir(exist_ok=True)
    History(tmp_path, True).path.write_text("not a database" * 99)
    done = fabricprobe(
        "sweep", "--simulate", tmp_path / "cluster.yaml", "--state", tmp_path, "--json"
    )
    assert (done.returncode, json.loads(done.stdout)["scope"]["links_loaded"]) == (3, 2)
