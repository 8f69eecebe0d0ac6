"""Many hosts on one thread, through the local transport."""

import queue
import subprocess
import sys
import threading
import time
from contextlib import closing

from fabricprobe.inventory.cluster import Tools
from fabricprobe.model.steps import Step
from fabricprobe.remote.cluster import RealCluster
from fabricprobe.remote.pipes import ProcessPipe, local
from tests.support import PROFILE, wait_until

TOOLS = Tools(python=[sys.executable])


def echoes(cluster, hosts):
    outputs = cluster.run([Step(host, "echo", ("echo", host), 20) for host in hosts])
    return {output.step.host: output.stdout or output.problem for output in outputs}


def test_a_host_keeps_no_thread_once_it_is_in():
    before = threading.active_count()
    with closing(RealCluster(local, TOOLS, PROFILE.deadlines)) as cluster:
        assert echoes(cluster, "abcdefgh") == {host: f"{host}\n" for host in "abcdefgh"}
        wait_until(lambda: threading.active_count() <= before + 2)


def test_a_write_waits_for_no_reader_and_arrives_whole(tmp_path):
    pipe = ProcessPipe(["sh", "-c", f"until [ -e {tmp_path}/go ]; do sleep 0.01; done; exec cat"])
    pieces, sent, back = queue.SimpleQueue(), bytes(range(256)) * 8000, b""
    pipe.listen(pieces.put)
    pipe.write(sent[:1_000_000])
    pipe.write(sent[1_000_000:])
    (tmp_path / "go").touch()
    while len(back) < len(sent):
        back += pieces.get(timeout=30)
    pipe.close()
    assert back == sent


def test_garbled_words_cost_one_host_and_not_the_others():
    def transport(host, command):
        garbled = "sh -c 'echo \"@fabricprobe [1,\"; cat >/dev/null'"
        return local(host, garbled if host == "bad" else command)

    with closing(RealCluster(transport, TOOLS, PROFILE.deadlines)) as cluster:
        assert "could not be read" in echoes(cluster, ["bad"])["bad"]
        assert echoes(cluster, ["good"]) == {"good": "good\n"}


def test_hosts_are_kept_while_the_controller_computes():
    deadlines = PROFILE.deadlines.model_copy(update={"silence_s": 1})
    with closing(RealCluster(local, TOOLS, deadlines)) as cluster:
        first, until = echoes(cluster, "ab"), time.monotonic() + 4  # past the runners' patience
        while time.monotonic() < until:
            pass
        assert echoes(cluster, "ab") == first == {"a": "a\n", "b": "b\n"}


def test_logins_that_come_together_start_one_thread():
    """In a new process, which has none yet, and with a selector that is slow to make."""
    program = """
import selectors, threading, time
from concurrent.futures import ThreadPoolExecutor
from fabricprobe.remote.pipes import ProcessPipe
make = selectors.DefaultSelector
selectors.DefaultSelector = lambda: time.sleep(0.2) or make()
with ThreadPoolExecutor(4) as pool:
    pipes = list(pool.map(ProcessPipe, [["true"]] * 4))
print(sum("_pump" in thread.name for thread in threading.enumerate()))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "1\n", done.stderr


def test_a_step_that_is_listed_twice_runs_once():
    with closing(RealCluster(local, TOOLS, PROFILE.deadlines)) as cluster:
        outputs = cluster.run([Step("a", "echo", ("echo", "once"), 20)] * 2)
        assert [output.stdout for output in outputs] == ["once\n"]
