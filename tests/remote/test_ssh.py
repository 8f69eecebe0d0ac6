"""Both SSH transports, against a real sshd."""

import os
import signal
import socket
import subprocess
from contextlib import closing

import pytest

from fabricprobe.inventory.cluster import Tools
from fabricprobe.model.steps import Step
from fabricprobe.remote.cluster import RealCluster
from fabricprobe.remote.fabric_pipe import Fabric
from fabricprobe.remote.pipes import Ssh, SshConfig
from tests.support import PROFILE, fabricprobe, free_port, make_key, wait_until

DEADLINES = PROFILE.deadlines.model_copy(update={"connect_s": 4, "silence_s": 2})
pytestmark = pytest.mark.parametrize("transport", ["ssh", "fabric"])


def connect(transport, path, deadlines=PROFILE.deadlines):
    config = SshConfig(path)
    pipes = (
        Ssh(config, deadlines.connect_s)
        if transport == "ssh"
        else Fabric(config, deadlines.connect_s, None)
    )
    return closing(RealCluster(pipes, Tools(), deadlines, config.jump_host))


def ask(cluster, *hosts, argv=("echo", "here")):
    return {o.step.host: o for o in cluster.run([Step(host, argv[0], argv, 30) for host in hosts])}


def visit(transport, path):
    with connect(transport, path) as cluster:
        return ask(cluster, "node1")["node1"]


def test_one_login_serves_the_whole_run(site, transport):
    logins = site.server.log.read_text().count("Accepted")
    with connect(transport, site.config()) as cluster:
        for _ in range(3):
            assert [o.stdout for o in ask(cluster, "a", "b").values()] == ["here\n"] * 2
    assert site.server.log.read_text().count("Accepted") == logins + 2


@pytest.mark.parametrize("strictness", ["ask", "yes", "accept-new", "no"])
def test_a_changed_host_key_is_refused_whatever_the_configuration(
    site, transport, strictness, tmp_path
):
    site.known_hosts.write_text(
        f"site {make_key(tmp_path / 'other').with_suffix('.pub').read_text()}"
    )
    logins = site.server.log.read_text().count("Accepted")
    output = visit(transport, site.config(f"StrictHostKeyChecking {strictness}"))
    assert (output.ending, "host key has changed" in output.problem) == ("lost", True)
    assert site.server.log.read_text().count("Accepted") == logins


def test_a_new_host_key_is_taken_only_if_the_configuration_says_so(site, transport):
    site.known_hosts.write_text("")
    assert "not in known_hosts" in visit(transport, site.config()).problem
    assert visit(transport, site.config("StrictHostKeyChecking accept-new")).stdout == "here\n"
    subprocess.run(["ssh-keygen", "-H", "-f", site.known_hosts], check=True, capture_output=True)
    assert visit(transport, site.config()).stdout == "here\n"


def test_a_jump_host_is_used(site, transport):
    logins = site.server.log.read_text().count("Accepted")
    assert visit(transport, site.config("Host node1", "ProxyJump gate")).stdout == "here\n"
    assert site.server.log.read_text().count("Accepted") == logins + 2


def test_the_agent_is_used(site, transport, tmp_path, monkeypatch):
    path = site.config(key=False)
    assert visit(transport, path).ending == "lost"
    monkeypatch.setenv("SSH_AUTH_SOCK", str(tmp_path / "agent"))
    with subprocess.Popen(
        ["ssh-agent", "-D", "-a", tmp_path / "agent"], stdout=subprocess.DEVNULL
    ) as agent:
        try:
            wait_until((tmp_path / "agent").exists)
            subprocess.run(["ssh-add", "-q", site.server.login_key], check=True)
            assert visit(transport, path).stdout == "here\n"
        finally:
            agent.terminate()


def test_a_host_that_hangs_at_login_holds_up_no_other(site, transport):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        path = site.config("Host hung", f"Port {mute.getsockname()[1]}")
        with connect(transport, path, DEADLINES) as cluster:
            outputs = ask(cluster, "hung", "a", "b")
            assert [output.ending for output in outputs.values()] == ["exited", "exited", "lost"]
            assert list(ask(cluster, "a", "hung")) == ["hung", "a"]  # it is not waited for again


def test_a_host_that_freezes_in_mid_run_is_given_up(site, transport):
    with connect(transport, site.config(), DEADLINES) as cluster:
        runner = int(ask(cluster, "frozen", argv=("sh", "-c", "echo $PPID"))["frozen"].stdout)
        os.kill(runner, signal.SIGSTOP)
        try:
            outputs = ask(cluster, "frozen", "a")
        finally:
            os.kill(runner, signal.SIGKILL)
    assert outputs["a"].stdout == "here\n"
    assert "stopped answering" in outputs["frozen"].problem


def test_a_host_that_refuses_gets_one_line_and_status_3(site, transport):
    path = site.config(f"Port {free_port()}")
    done = fabricprobe("accept", "-w", "node1", "-F", path, "--transport", transport)
    assert done.returncode == 3
    assert len([line for line in done.stdout.splitlines() if "node1: unreachable" in line]) == 1


def test_a_jump_host_gets_no_more_logins_at_once_than_sshd_allows(site, transport):
    hosts = [f"node{number}" for number in range(24)]
    with connect(transport, site.config("Host node*", "ProxyJump gate")) as cluster:
        assert {output.problem for output in ask(cluster, *hosts).values()} == {""}


def test_a_malformed_known_hosts_line_is_refused(site, transport):
    site.known_hosts.write_text("site ssh-ed25519 AAAAB\n")
    assert "known_hosts" in visit(transport, site.config()).problem
