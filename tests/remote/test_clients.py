"""Clients on this machine that say something else, or will not end."""

import os
import queue

import pytest

from fabricprobe.actions.kubernetes import Kubernetes
from fabricprobe.actions.scheduler import SchedulerError
from fabricprobe.actions.slurm import Slurm
from fabricprobe.inventory.cluster import Inventory
from fabricprobe.model import InputError
from fabricprobe.remote import pipes
from fabricprobe.remote.kubectl import PodExec
from fabricprobe.remote.srun import Srun
from fabricprobe.triage.slurm_job import find_job
from tests.support import PROFILE


@pytest.fixture
def says(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def install(name, text, status=0):
        (tmp_path / name).write_text(f"#!/bin/sh\nprintf '{text}'\nexit {status}\n")
        (tmp_path / name).chmod(0o755)

    return install


@pytest.mark.parametrize(
    "text", ["", "Log in at\\nthe portal", "null", "[]", "{}", '{"items": [{}]}', '{"items": 1}']
)
def test_kubectl_that_gives_no_objects_is_one_line(says, text):
    says("kubectl", text)
    settings = Inventory().kubernetes
    scheduler = Kubernetes(settings)
    for failure, ask in (
        (InputError, lambda: PodExec(settings)),
        (SchedulerError, scheduler.states),
        (SchedulerError, lambda: scheduler.drain("gpu1", "a fault")),
        (SchedulerError, scheduler.hold(["gpu1"], 60).__enter__),
    ):
        with pytest.raises(failure, match=r"^kubectl.*\Z"):
            ask()


@pytest.mark.parametrize("text", ["Welcome to Slurm", "7 gpu[1", "7 other1", "7", r"\377 gpu1"])
def test_salloc_that_names_no_node_of_ours_holds_nothing(says, text):
    says("sinfo", "gpu1|idle|gpu|up|1|NO|OFF|1-infinite|none")
    says("salloc", text)
    with pytest.raises(SchedulerError, match="cannot read salloc"), Slurm().hold(["gpu1"], 60):
        pass


@pytest.mark.parametrize("status", [0, 1])
def test_slurm_that_describes_no_job_is_one_line(says, status):
    says("scontrol", "Welcome", status)
    says("sacct", "Welcome")
    with pytest.raises(InputError, match="Welcome"):
        find_job("7")


def test_a_job_whose_nodes_cannot_be_read_is_not_reached(says):
    says("scontrol", r"JobId=7 JobState=RUNNING\n  Nodes=gpu[1 CPU_IDs=0")
    with pytest.raises(pipes.Refused, match="scontrol: cannot read"):
        Srun(["gpu1"], lambda _: "7", Inventory().tools, PROFILE.deadlines)("gpu1", "true")


def test_a_pipe_that_ignores_sigterm_is_killed(monkeypatch):
    monkeypatch.setattr(pipes, "GRACE_S", 0.1)
    pipe = pipes.ProcessPipe(["sh", "-c", "trap '' TERM; echo ready; sleep 60; echo late"])
    pieces = queue.SimpleQueue()
    pipe.listen(pieces.put)
    assert pieces.get(timeout=30) == b"ready\n"
    pipe.close()
    assert pieces.get(timeout=30) == b""
