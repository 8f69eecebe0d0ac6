"""The main job on real tools, over real SSH."""

import gzip
import json
import os
import signal
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import pytest
import yaml

from fabricprobe.engine.acceptance import Acceptance
from fabricprobe.engine.measure import measure
from fabricprobe.engine.options import Options, open_target
from fabricprobe.model.traffic import Flow
from fabricprobe.planning import uplinks
from fabricprobe.planning.rounds import Round
from tests.lab.image import TENANT_PASSWORD
from tests.support import ROOT, fabricprobe, wait_until

pytestmark = pytest.mark.lab
OUR_PROCESSES = "pgrep -l '^(ib_write|ib_read|rping|ping|python)'"


def arguments(lab, out, hosts=None):
    """The guests are slow, so only the healthy run is at the standard level."""
    return [
        "accept",
        "-w",
        hosts or lab.host_range,
        "-F",
        lab.ssh_config,
        "--profile",
        "lab",
        "--level",
        "quick",
        "--out",
        out,
        "--json",
    ]


def accept(lab, out, *more, hosts=None, **options):
    done = fabricprobe(*arguments(lab, out, hosts), *more, **options)
    return done.returncode, json.loads(done.stdout)


def suspects(result):
    return {(s["node"], s["port"]) for finding in result["findings"] for s in finding["suspects"]}


def journal(out):
    return [json.loads(line) for line in gzip.open(out / "raw.jsonl.gz")]


@contextmanager
def running(lab, host, command, ready):
    """Someone else's program on a guest."""
    pid = lab.ssh(host, f"{command} </dev/null >/dev/null 2>&1 & echo $!").stdout.strip()
    try:
        wait_until(lambda: lab.ssh(host, ready).returncode == 0)
        yield
        assert lab.ssh(host, f"kill -0 {pid}").returncode == 0, "it was disturbed"
    finally:
        lab.ssh(host, f"kill {pid}")


@pytest.mark.parametrize("repeat", range(int(os.environ.get("LAB_REPEATS", "1"))))
def test_a_healthy_lab_passes(lab, tmp_path, repeat):
    status, result = accept(lab, tmp_path, "--level", "standard")
    assert (status, result["untested"]) == (0, []), result["findings"]
    assert result["scope"]["links"] == result["scope"]["links_loaded"] == 8
    ran = {
        entry["tool"]
        for entry in journal(tmp_path)
        if entry["status"] == 0 and entry["argv"][3:4] != ["installed"]
    }
    assert ran >= {
        "ibstat",
        "ibv_devinfo",
        "lspci",
        "ethtool",
        "ping",
        "rping",
        "ib_write_bw",
        "ib_read_bw",
        "ib_write_lat",
    }
    assert "PASS" in (tmp_path / "report.html").read_text()


def test_a_throttled_link_is_named(lab, tmp_path):
    lab.throttle("node2", "rxe1", 0.4)
    status, result = accept(lab, tmp_path)
    assert (status, suspects(result)) == (1, {("node2", "rxe1")})
    assert result["findings"][0]["suspects"][0]["part"] == "cable"


def test_a_downed_link_and_a_silent_one_are_named(lab, tmp_path):
    lab.set_link("node3", "rxe0", up=False)
    lab.throttle("node1", "rxe1", 0)
    try:
        status, result = accept(lab, tmp_path)
    finally:
        lab.set_link("node3", "rxe0", up=True)
    assert (status, suspects(result)) == (1, {("node3", "rxe0"), ("node1", "rxe1")})
    assert [finding["id"] for finding in result["findings"]] == [
        "node3:rxe0:down",
        "node1:rxe1:unreachable",
    ]


def test_a_tenant_with_a_password_and_tcsh_passes_beside_ports_in_use(lab, tmp_path):
    config = tmp_path / "config"
    config.write_text(f"User tenant\nInclude {lab.ssh_config}\n")
    listener = "python3 -m http.server 18515 -d /tmp"
    with (
        running(lab, "node1", listener, "ss -Hltn | grep -q 18515"),
        running(lab, "node2", "rping -s -p 18515", "rdma resource show cm_id | grep -q LISTEN"),
    ):
        environment = {**os.environ, "FABRICPROBE_PASSWORD": TENANT_PASSWORD}
        status, result = accept(lab, tmp_path, "-F", config, hosts="node[1-2]", env=environment)
    assert (status, result["findings"], result["run"]["transport"]) == (0, [], "fabric")
    assert not [note for note in result["scope"]["left_out"] if "PCIe" in note]
    entries = journal(tmp_path)
    assert any(
        "<access denied>" in entry["stdout"] for entry in entries if entry["tool"] == "lspci"
    )
    assert TENANT_PASSWORD not in json.dumps([result, entries])


def test_a_busy_node_gets_no_load_and_the_one_left_gets_its_loopback(lab, tmp_path):
    waiting = "ibv_rc_pingpong -d rxe0 -g 1 -p 20000"
    with running(lab, "node2", waiting, "rdma resource show qp | grep -q pid"):
        status, result = accept(lab, tmp_path, "-k", "bandwidth", hosts="node[1-2]")
    reasons = {gap["node"]: gap["reason"] for gap in result["untested"]}
    assert (status, result["findings"]) == (3, [])
    assert "is using RDMA" in reasons["node2"]
    assert "wires were not tested" in reasons["node1"]
    loads = [entry for entry in journal(tmp_path) if "--report_gbits" in entry["argv"]]
    assert {entry["host"] for entry in loads} == {"node1"}
    assert any("BW average" in entry["stdout"] for entry in loads)


def test_qperf_stands_in_for_a_missing_latency_tool(lab, tmp_path):
    inventory = tmp_path / "inventory.yaml"
    inventory.write_text("tools: {prefix: not-installed, prefixed: [ib_write_lat]}")
    status, result = accept(lab, tmp_path, "-i", inventory, "-k", "latency", hosts="node[1-2]")
    assert (status, result["untested"]) == (0, [])
    assert all(port["latency_us"] for port in result["ports"])
    assert lab.ssh("node1", "pgrep qperf").stdout == ""


def test_doctor_and_discover(lab, tmp_path):
    reach = ["-w", "node[1-2]", "-F", lab.ssh_config, "--profile", "lab"]
    assert fabricprobe("doctor", *reach).returncode == 0
    (group,) = yaml.safe_load(fabricprobe("discover", *reach).stdout)["groups"].values()
    assert (group["hosts"], group["ports"], group["link_layer"]) == (
        "node[1-2]",
        ["rxe0", "rxe1"],
        "Ethernet",
    )


@pytest.mark.parametrize(
    ("ending", "transport"),
    [(signal.SIGINT, "ssh"), (signal.SIGKILL, "ssh"), (signal.SIGKILL, "fabric")],
)
def test_nothing_is_left_on_any_host(lab, tmp_path, ending, transport):
    # The flows would outlast the test by far, so only the runner can have ended them.
    profile = yaml.safe_load((ROOT / "inventory/profiles/lab.yaml").read_text())
    profile["traffic"]["seconds"] = 600
    (tmp_path / "long.yaml").write_text(yaml.safe_dump(profile))
    argv = [
        *arguments(lab, tmp_path),
        "--profile",
        tmp_path / "long.yaml",
        "--transport",
        transport,
    ]
    controller = subprocess.Popen(
        [sys.executable, "-m", "fabricprobe", *argv], stdout=subprocess.PIPE, start_new_session=True
    )

    def everywhere(command):
        with ThreadPoolExecutor() as pool:
            return [
                done.stdout for done in pool.map(lambda host: lab.ssh(host, command), lab.hosts)
            ]

    with controller:
        try:
            wait_until(lambda: has_started(tmp_path, "rping"), seconds=120)
            wait_until(
                lambda: all(text.count("ib_write_bw") == 4 for text in everywhere(OUR_PROCESSES)),
                120,
            )
        finally:
            os.killpg(controller.pid, ending)  # as a terminal does, to the whole group
        try:
            controller.communicate(timeout=30)
        finally:
            controller.kill()
    with suppress(AssertionError):
        wait_until(lambda: not any(everywhere(OUR_PROCESSES)), seconds=15)
    assert everywhere(OUR_PROCESSES) == [""] * len(lab.hosts)
    if ending == signal.SIGINT:
        result = json.loads((tmp_path / "result.json").read_text())
        assert (controller.returncode, result["verdict"], result["checks"]["rping"]) == (
            3,
            "incomplete",
            "pass",
        )
    else:
        assert not (tmp_path / "result.json").exists()


def has_started(out, visit):
    """Reads a journal that is still open, as one would after a crash."""
    path = out / "raw.jsonl.gz"
    return path.exists() and f"Covering with {visit}".encode() in zlib.decompressobj(31).decompress(
        path.read_bytes()
    )


def test_rdma_cm_finishes_on_a_lossless_cable(lab):
    command = "timeout 40 ib_write_bw -R -d rxe0 -F -n 30"
    with ThreadPoolExecutor() as pool:
        pool.submit(lab.ssh, "node2", command)
        wait_until(lambda: "LISTEN" in lab.ssh("node2", "rdma resource show cm_id").stdout)
        assert lab.ssh("node1", f"{command} 10.77.0.2").returncode == 0


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_lab_acceptance(lab, tmp_path, installed, source):
    status, result = accept(
        lab, tmp_path, hosts="node[1-2]", program=[installed(source)], cwd=tmp_path
    )
    assert (status, result["scope"]["links_loaded"]) == (0, 4)


def test_the_flow_that_loads_spread_uplinks_runs_on_real_perftest(lab):
    """The lab has no uplinks, so no run there would make this command."""
    options = Options(hosts=[lab.host_range], ssh_config=lab.ssh_config, profile="lab")
    with closing(Acceptance(open_target(options))) as run:
        source, target = run.site.rails()[0].ports[:2]
        planned, flow = Round(), Flow(uplinks.TOOL, source, target)
        planned.add(flow)
        planned.spread[flow] = 1
        (reading,) = measure(run.site.visits, run.target.profile, planned, "Loading uplinks")
    assert reading.value, reading
