"""The pacing of logins, through the local transport."""

from contextlib import closing

from fabricprobe.inventory.cluster import Tools
from fabricprobe.model.steps import Step
from fabricprobe.remote import logins
from fabricprobe.remote.cluster import RealCluster
from fabricprobe.remote.pipes import ProcessPipe, local
from tests.support import PROFILE


def visit(transport, hosts, deadlines=PROFILE.deadlines):
    with closing(RealCluster(transport, Tools(), deadlines, lambda _: "")) as cluster:
        yield from cluster.run([Step(host, "true", ("true",), 20) for host in hosts])


def test_only_so_many_logins_are_under_way_at_once(monkeypatch):
    monkeypatch.setattr(logins, "STARTING_AT_ONCE", 2)
    monkeypatch.setattr(logins, "HEAD_START_S", 60)
    under_way, counts = set(), []

    class Counted(ProcessPipe):
        def __init__(self, host, command):
            under_way.add(self)
            counts.append(len(under_way))
            super().__init__(["sh", "-c", f"sleep 0.1; exec {command}"])

        def listen(self, take):
            super().listen(lambda piece: (under_way.discard(self), take(piece)))

    assert [output.status for output in visit(Counted, "abcde")] == [0] * 5
    assert max(counts) == 2


def test_a_dead_host_gives_up_its_place_long_before_its_deadline(monkeypatch):
    monkeypatch.setattr(logins, "STARTING_AT_ONCE", 1)
    monkeypatch.setattr(logins, "HEAD_START_S", 0.1)
    first = []

    def transport(host, command):
        first.append(host)
        return local(host, "sh -c 'cat >/dev/null; :'" if host == first[0] else command)

    with closing(visit(transport, "ab")) as outputs:
        assert next(outputs).status == 0


def test_no_login_is_given_up_while_others_still_get_in():
    def transport(host, command):
        return ProcessPipe(["sh", "-c", f"sleep {host}; exec {command}"])

    deadlines = PROFILE.deadlines.model_copy(update={"connect_s": 2})
    assert [output.problem for output in visit(transport, "01234", deadlines)] == [""] * 5
