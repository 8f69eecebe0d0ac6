"""`verify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from fabricprobe.cli import acting, shared
from fabricprobe.model import InputError

if TYPE_CHECKING:
    from fabricprobe.engine.verify.subject import Past


def verify(
    targets: Annotated[
        list[str] | None,
        Argument(metavar="[TARGET]...", help="A finding's id, HOST:PORT or a cable label."),
    ] = None,
    hosts: Annotated[
        list[str] | None,
        Option("-w", "--hosts", help="The repaired hosts; with a TARGET, those that may help."),
    ] = None,
    did: Annotated[
        list[str] | None,
        Option(help="What was done: cleaned, reseated, fibre, optic, port, card, swapped, other."),
    ] = None,
    partners: Annotated[str | None, Option(help="The hosts to test against.")] = None,
    duration: Annotated[str | None, Option(help="Of the load; the default is 15m.")] = None,
    inventory: shared.InventoryFile = None,
    ssh_config: shared.SshConfig = None,
    simulate: shared.Simulate = None,
    profile: shared.Profile = None,
    transport: shared.Transport = None,
    ask_password: shared.AskPassword = False,
    cabling: shared.Cabling = None,
    shared_uplinks: shared.SharedUplinks = False,
    no_switches: shared.NoSwitches = False,
    scheduler: shared.HoldingScheduler = None,
    resume: acting.Resume = False,
    tickets: acting.Tickets = None,
    webhook: acting.Webhook = False,
    state: shared.State = None,
    out: shared.Out = None,
    as_json: shared.Json = False,
) -> None:
    """Prove a repair under load, and close its finding or name the next suspect."""
    with shared.one_line_errors():
        from functools import partial

        from fabricprobe.cli.suites import run_suites
        from fabricprobe.diagnosis.repair import deeds
        from fabricprobe.engine.acting import Actions, check_actions
        from fabricprobe.engine.options import Options, seconds_of
        from fabricprobe.engine.verify import Request, Verification
        from fabricprobe.engine.verify.subject import Past
        from fabricprobe.history.store import History
        from fabricprobe.inventory.hosts import expand
        from fabricprobe.model.result import EXIT_STATUS

        if not (targets or hosts):
            raise InputError("nothing to verify: give a finding's id, HOST:PORT, a label, or -w")
        actions = Actions(scheduler, False, resume, tickets, webhook, None, state)
        check_actions(actions, bool(simulate))
        past = Past(History(state, bool(simulate)))
        repaired = [] if targets else expand(",".join(hosts or ()))
        pool = [partners] if partners else hosts if targets else None
        finds_its_own = simulate or transport in ("kubectl", "srun")
        options = Options(
            hosts=pool or (None if finds_its_own else _known_hosts(inventory, past, repaired)),
            inventory=inventory,
            ssh_config=ssh_config,
            simulate=simulate,
            profile=profile,
            transport=transport,
            password=shared.password(ask_password),
            state=state,
            out=out,
            cabling=cabling,
            shared_uplinks=shared_uplinks,
            no_switches=no_switches,
        )
        seconds = seconds_of(duration) if duration else None
        request = Request(
            targets or (), repaired, past, deeds(did or ()), seconds, scheduler, bool(partners)
        )
        result = run_suites(options, as_json, actions=actions, start=partial(Verification, request))
    raise typer.Exit(EXIT_STATUS[result.verdict])


def _known_hosts(inventory: Path | None, past: "Past", repaired: list[str]) -> list[str]:
    from fabricprobe.inventory.cluster import load_inventory

    if hosts := (inventory and load_inventory(inventory).hosts) or past.hosts or repaired:
        return hosts
    raise InputError("no hosts to test it against: give -w HOSTS, or an inventory with groups")
