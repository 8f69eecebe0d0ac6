"""The load of a sweep, which takes only the hosts that are free."""

import pytest

from fabricprobe.engine.sweep import Sweep
from fabricprobe.plugin.session import require

pytestmark = pytest.mark.commands("sweep")


@pytest.mark.load
def test_idle_hosts_under_load(fabric: Sweep) -> None:
    """Runs: the checks from job to latency, on the idle hosts, in batches.

    A fault: any fault of those.
    """
    require(fabric.load())


@pytest.mark.look
@pytest.mark.ahead("switch_optics")
def test_optics_in_infiniband_switches(fabric: Sweep) -> None:
    """Runs: `mlxlink`, in-band and beside the load, on up to `switch_modules` ports.

    A fault: as for the hosts' optics.
    """
    require(fabric.switch_optics())


@pytest.mark.load
def test_every_link_was_loaded_lately(fabric: Sweep) -> None:
    """Runs: nothing.

    A fault: never; a link that has gone too long without load is untested.
    """
    require(fabric.coverage())
