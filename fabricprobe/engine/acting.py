"""Does what was asked about a result. No action can lose the result, or fail in silence."""

import fcntl
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from fabricprobe.actions import drains
from fabricprobe.actions.drains import Note
from fabricprobe.actions.scheduler import Scheduler
from fabricprobe.engine.folders import check_writable
from fabricprobe.engine.options import Target
from fabricprobe.history.places import state_folder
from fabricprobe.inventory.cluster import Inventory
from fabricprobe.inventory.hosts import fold
from fabricprobe.model import InputError
from fabricprobe.model.result import Check, Result
from fabricprobe.reports import tickets, words

NO_SCHEDULER = "none"
SCHEDULERS = {"slurm": "scontrol", "kubernetes": "kubectl"}  # and the program that each needs


@dataclass(frozen=True)
class Actions:
    scheduler: str | None = None
    drain: bool = False
    resume: bool = False
    tickets: Path | None = None
    webhook: bool = False
    prometheus: Path | None = None
    state: Path | None = None

    @property
    def folder(self) -> Path:
        return state_folder(self.state) / "actions"


def check_actions(actions: Actions, simulated: bool = False) -> None:
    """Refuses now what would fail after the run. It contacts nothing."""
    if actions.scheduler is not None and actions.scheduler != NO_SCHEDULER:
        program = _program(actions.scheduler)
        if not simulated and not shutil.which(program):
            raise InputError(f"--scheduler {actions.scheduler} needs {program} on PATH")
    elif actions.drain or actions.resume:
        asked = "--drain" if actions.drain else "--resume"
        raise InputError(f"{asked} needs --scheduler {' or '.join(SCHEDULERS)}")
    if actions.webhook and not simulated:
        from fabricprobe.actions.webhook import read_url

        read_url()
    if (actions.webhook or actions.drain) and not simulated:
        check_writable(actions.folder / "lock")
    if actions.tickets:
        check_writable(actions.tickets / tickets.TABLE)
    if actions.prometheus:
        check_writable(actions.prometheus)


def _program(scheduler: str) -> str:
    if scheduler not in SCHEDULERS:
        raise InputError(f"no scheduler {scheduler!r}: choose from {', '.join(SCHEDULERS)}")
    return SCHEDULERS[scheduler]


def open_scheduler(name: str, inventory: Inventory) -> Scheduler:
    _program(name)
    if name == "slurm":
        from fabricprobe.actions.slurm import Slurm

        return Slurm()
    from fabricprobe.actions.kubernetes import Kubernetes

    return Kubernetes(inventory.kubernetes)


def act(result: Result, actions: Actions, target: Target, cleared: Collection[str] = ()) -> Result:
    """`cleared` has the hosts that a `verify` leaves with no open fault."""
    simulated = result.simulated or target.simulated
    limits = target.profile.actions

    def drain() -> Iterator[Note]:
        faults = drains.own_faults(result, target.hosts)
        if faults and simulated:
            yield Note(f"Simulated, so not drained: {fold(faults)}.")
        elif faults:
            with _one_run_at_a_time(actions.folder):
                yield from drains.drain(faults, scheduler(), limits)
        elif result.verdict == "fault":
            yield Note("Nothing drained: each fault is acknowledged, or not one host's own.")

    def resume() -> Iterator[Note]:
        hosts = drains.proven(result, cleared)
        if not hosts:
            yield Note("Nothing resumed: that takes a pass under load, and no other open fault.")
        elif simulated:
            yield Note(f"Simulated, so not resumed: {fold(hosts)}.")
        else:
            yield from drains.resume(hosts, scheduler())
        if result.verdict == "pass" and (unloaded := set(cleared) - set(hosts)):
            yield Note(f"Not resumed, since no link of it was loaded: {fold(unloaded)}.", True)

    def scheduler() -> Scheduler:
        return open_scheduler(actions.scheduler or "", target.inventory)

    def write_tickets() -> Iterator[Note]:
        assert actions.tickets
        written = tickets.write(result, actions.tickets)
        yield Note(f"Wrote {words.count(written, 'ticket')} to {actions.tickets}.")

    def announce() -> Iterator[Note]:
        from fabricprobe.actions import webhook

        if simulated:
            yield Note("Simulated, so nothing was sent to the webhook.")
            return
        with _one_run_at_a_time(actions.folder):
            sent = webhook.announce(result, webhook.read_url(), actions.folder, limits.webhook_s)
        if sent:
            yield Note(f"Sent {words.count(sent, 'change')} to the webhook.")

    def write_metrics() -> Iterator[Note]:
        from fabricprobe.reports import metrics

        assert actions.prometheus
        metrics.write(result, actions.prometheus, limits.metric_findings)
        yield Note(f"Wrote metrics to {actions.prometheus}.")

    # The metrics come last, so that they show a failure of the others.
    for option, asked, action in (
        ("--drain", actions.drain, drain),
        ("--resume", actions.resume, resume),
        ("--tickets", actions.tickets, write_tickets),
        ("--webhook", actions.webhook, announce),
        ("--prometheus", actions.prometheus, write_metrics),
    ):
        if asked:
            result = _noted(result, option, action)
    return result


def _noted(result: Result, option: str, action: Callable[[], Iterator[Note]]) -> Result:
    notes = []
    try:
        for note in action():
            notes.append(note)
    except (Exception, KeyboardInterrupt) as error:  # whatever it is, the result must survive
        notes.append(Note(f"{option} failed: {str(error) or type(error).__name__}", failed=True))
    checks = {check.name: check for check in result.checks}
    if any(note.failed for note in notes):
        check = Check("actions", untested=list(checks.get("actions", Check("")).untested))
        check.skip(None, None, f"{option} was not carried out in full: see the notes")
        others = (other for other in result.checks if other.name != check.name)
        result = replace(result, checks=(*others, check))
    return replace(result, notes=(*result.notes, *(note.text for note in notes)))


@contextmanager
def _one_run_at_a_time(folder: Path) -> Iterator[None]:
    """Two runs must not each fill the cap, or send the same waiting changes."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
