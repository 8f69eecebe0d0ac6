"""`sweep`."""

from functools import partial
from typing import Annotated

import typer
from typer import Option

from fabricprobe.cli import acting, shared


def sweep(
    hosts: shared.Hosts = None,
    inventory: shared.InventoryFile = None,
    ssh_config: shared.SshConfig = None,
    simulate: shared.Simulate = None,
    profile: shared.Profile = None,
    transport: shared.Transport = None,
    budget: Annotated[
        str | None, Option(help="Start no load after this long; the default is 30m.")
    ] = None,
    batch: Annotated[int | None, Option(min=2, help="The most hosts to hold at once.")] = None,
    cabling: shared.Cabling = None,
    shared_uplinks: shared.SharedUplinks = False,
    no_switches: shared.NoSwitches = False,
    scheduler: shared.HoldingScheduler = None,
    drain: acting.Drain = False,
    tickets: acting.Tickets = None,
    webhook: acting.Webhook = False,
    prometheus: acting.Prometheus = None,
    state: shared.State = None,
    out: shared.Out = None,
    as_json: shared.Json = False,
) -> None:
    """Read the whole fabric, load its idle hosts, and say what changed since the last sweep."""
    with shared.one_line_errors():
        from fabricprobe.cli.suites import run_suites
        from fabricprobe.engine.acting import Actions, check_actions
        from fabricprobe.engine.options import Options, seconds_of
        from fabricprobe.engine.sweep import Night, Sweep
        from fabricprobe.history.store import History
        from fabricprobe.model.result import EXIT_STATUS

        actions = Actions(scheduler, drain, False, tickets, webhook, prometheus, state)
        check_actions(actions, bool(simulate))
        options = Options(
            hosts=hosts,
            inventory=inventory,
            ssh_config=ssh_config,
            simulate=simulate,
            profile=profile,
            transport=transport,
            state=state,
            out=out,
            cabling=cabling,
            shared_uplinks=shared_uplinks,
            no_switches=no_switches,
        )
        budget_s = seconds_of(budget) if budget else None
        try:
            last_loaded = History(state, bool(simulate)).last_loaded()
        except OSError:  # the run meets it again at its end, and reports it
            last_loaded = {}
        night = Night(last_loaded, scheduler, budget_s, batch)
        result = run_suites(
            options,
            as_json,
            actions=actions,
            start=partial(Sweep, night),
        )
    raise typer.Exit(EXIT_STATUS[result.verdict])
