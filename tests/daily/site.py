"""A simulated cluster that is swept and verified day after day, without pytest's start-up."""

from contextlib import contextmanager
from datetime import datetime, timedelta, timezone

from fabricprobe.actions.scheduler import NodeState
from fabricprobe.diagnosis.repair import deeds
from fabricprobe.engine.acting import Actions
from fabricprobe.engine.keeping import keep
from fabricprobe.engine.options import Options
from fabricprobe.engine.sweep import Night, Sweep
from fabricprobe.engine.verify import Request, Verification
from fabricprobe.engine.verify.subject import Past
from fabricprobe.history.store import History
from tests.support import simulated

FIRST_NIGHT = datetime(2027, 1, 1, 2, tzinfo=timezone.utc)


class Site:
    def __init__(self, state, node_checks=(), **scenario):
        self.node_checks = node_checks
        self.state, self.history, self.day = state, History(state, True), 0
        self.scenario = {"nodes": 6, "rails": 2, **scenario}

    def sweep(self, *faults, budget_s=None, batch=None, scheduler=None, **scenario):
        self.day += 1
        night = Night(self.history.last_loaded(), None, budget_s, batch)
        run = Sweep(night, self._target(faults, scenario))
        if scheduler:
            run._holder._scheduler = scheduler
        return self._finish(run, "load switch_optics coverage counters switches lossless")

    def verify(self, target, *faults, did="", seconds=None, hosts=(), scheduler=None, **scenario):
        self.day += 0.01
        request = Request(target.split(), hosts, Past(self.history), deeds([did]), seconds)
        self.run = run = Verification(request, self._target(faults, scenario))
        if scheduler:
            run._holder._scheduler = scheduler
        checks = "ping rping bandwidth repair_under_load neighbours counters switches lossless"
        return self._finish(run, checks)

    def open_ids(self):
        return [known.finding.id for known in self.history.open_findings()]

    def _target(self, faults, scenario):
        date = FIRST_NIGHT + timedelta(days=self.day)
        return simulated(date=date, faults=faults, **self.scenario | scenario).target

    def _finish(self, run, checks):
        for check in checks.split():
            getattr(run, check)()
        for check in self.node_checks:
            run.node(check)
        if isinstance(run, Verification):
            run._holds.close()
        return keep(run, run.result(), Options(state=self.state, out=self.state), Actions(), None)


class Roster:
    """A scheduler that notes its holds."""

    def __init__(self, nodes, busy=(), drained=(), snatched=()):
        names = [f"gpu{number:04}" for number in range(1, nodes + 1)]
        self._states = {name: NodeState(name in busy, name in drained) for name in names}
        self._snatched, self.holds, self.holding, self.jobs = snatched, [], False, {}

    def states(self):
        return self._states

    @contextmanager
    def hold(self, nodes, seconds):
        self.holds.append([node for node in nodes if node not in self._snatched])
        self.holding = True
        yield self.holds[-1]
        self.holding = False


def loaded(result):
    return {row.node for row in result.ports if row.loaded}
