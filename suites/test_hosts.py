"""What can be read from the hosts and switches without load."""

import pytest

from fabricprobe.engine.acceptance import Acceptance
from fabricprobe.plugin.session import require

pytestmark = pytest.mark.look


def test_access_to_every_host(fabric: Acceptance) -> None:
    """Runs: the login.

    A fault: never; an unreachable host is untested.
    """
    require(fabric.access())


def test_links_are_up_at_their_rate(fabric: Acceptance) -> None:
    """Runs: `ibstat`, sysfs.

    A fault: a fabric port that is missing, down, without a subnet manager or below its rate.
    """
    require(fabric.links())


def test_verbs_see_every_port(fabric: Acceptance) -> None:
    """Runs: `ibv_devinfo`.

    A fault: an MTU below its peers'.
    """
    require(fabric.verbs())


def test_ethernet_links_are_sound(fabric: Acceptance) -> None:
    """Runs: `ethtool`.

    A fault: no link, half duplex, or less than both ends offer or than its peers have, as when a
    bond loses a member.
    """
    require(fabric.ethernet())


def test_pcie_is_at_full_speed_and_width(fabric: Acceptance) -> None:
    """Runs: `lspci -vv`, else sysfs.

    A fault: a hop from card to root below what both of its ends can do, or too small for the
    port's rate.
    """
    require(fabric.pcie())


def test_cabling_is_sound(fabric: Acceptance) -> None:
    """Runs: the topology.

    A fault: against a plan, a swapped, moved or missing cable; with none, a card on the wrong
    rail or a switch short of uplinks; an uplink that trained low.
    """
    require(fabric.cabling())


@pytest.mark.ahead("optics")
def test_optics_are_within_their_limits(fabric: Acceptance) -> None:
    """Runs: `mlxlink`, `ethtool -m`, the switches.

    A fault: a lane's power or bias, or a temperature or voltage, past the module's own alarm
    limit.
    """
    require(fabric.optics())


@pytest.mark.ahead("accelerators")
def test_accelerators_are_healthy(fabric: Acceptance) -> None:
    """Runs: sysfs, then `nvidia-smi`, `amd-smi` or `npu-smi`.

    A fault: a device gone from the bus or unknown to the driver; a hung tool; an uncorrectable
    memory error since the driver was loaded; a failed or pending row remap; heat; a dead peer
    link; narrow PCIe; no fabric manager or IMEX where one is needed.
    """
    require(fabric.node("accelerators"))


@pytest.mark.ahead("npu_links")
def test_npu_ports_are_up(fabric: Acceptance) -> None:
    """Runs: `hccn_tool`.

    A fault: an NPU's own port that is down, unhealthy, flapping or dark.
    """
    require(fabric.node("npu_links"))


@pytest.mark.ahead("settings")
def test_settings_suit_a_job(fabric: Acceptance) -> None:
    """Runs: sysfs, `lspci`, limits, NCCL's settings.

    A fault: too little lockable memory inside a job, or an `NCCL_IB_HCA` that takes no fabric
    port.
    """
    require(fabric.node("settings"))
