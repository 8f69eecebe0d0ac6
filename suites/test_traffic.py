"""Traffic on every rail. The counters come last, to see what the load did to them."""

import pytest

from fabricprobe.engine.acceptance import Acceptance
from fabricprobe.plugin.session import require

pytestmark = pytest.mark.load


def test_hosts_are_idle(fabric: Acceptance) -> None:
    require(fabric.idle())


def test_ping(fabric: Acceptance) -> None:
    require(fabric.ping())


def test_rping(fabric: Acceptance) -> None:
    require(fabric.rping())


def test_bandwidth(fabric: Acceptance) -> None:
    require(fabric.bandwidth())


def test_latency(fabric: Acceptance) -> None:
    require(fabric.latency())


def test_counters_do_not_grow(fabric: Acceptance) -> None:
    require(fabric.counters())
