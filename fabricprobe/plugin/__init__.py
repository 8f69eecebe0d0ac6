"""The pytest plugin. It is loaded into every pytest run, and does nothing until given a cluster."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from fabricprobe.model import InputError

if TYPE_CHECKING:
    from fabricprobe.engine.acceptance import Acceptance

SESSION = "fabricprobe-session"
OPTIONS: dict[str, dict[str, Any]] = {
    "hosts": {"action": "append", "help": "hosts to test, as in gpu[001-064]"},
    "hostfile": {"type": Path, "help": "a launcher's list of hosts"},
    "inventory": {"type": Path, "help": "an inventory file"},
    "ssh-config": {"type": Path, "help": "an SSH configuration file"},
    "simulate": {"type": Path, "help": "a scenario to simulate"},
    "profile": {"help": "a built-in profile or a file"},
    "transport": {"help": "ssh, fabric, srun, kubectl or local"},
    "pattern": {"help": "cover, ring, pairwise or all-pairs"},
    "level": {"help": "quick, standard or burn-in"},
    "duration": {"help": "of a burn-in, as in 30m or 2h"},
    "cabling": {"type": Path, "help": "the cabling plan, as CSV"},
    "incast": {"action": "store_true", "default": None, "help": "also send many flows to one port"},
    "shared-uplinks": {
        "action": "store_true",
        "default": None,
        "help": "also load uplinks that jobs use",
    },
    "no-switches": {"action": "store_true", "default": None, "help": "ask no switch anything"},
    "state": {"type": Path, "help": "where runs are kept without --out"},
    "out": {"type": Path, "help": "the folder for the reports"},
}
MARKERS = (
    "look: a fabricprobe check that only reads",
    "load: a fabricprobe check that sends traffic",
    "ahead(name): a fabricprobe check that only reads, and may start while others wait",
    "level(name): a fabricprobe check that runs from this level up",
    "commands(*names): a fabricprobe check that only these commands run",
)


def add_options(parser: pytest.Parser, prefix: str) -> None:
    group = parser.getgroup("fabricprobe")
    for name, settings in OPTIONS.items():
        shown = {} if "default" in settings else {"metavar": name.upper()}
        group.addoption(f"--{prefix}{name}", dest=f"fabricprobe_{name}", **shown, **settings)


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser, "fabricprobe-")  # plain names would clash with other projects' options


def pytest_configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    values = {name.replace("-", "_"): config.getoption(f"fabricprobe_{name}") for name in OPTIONS}
    if given := {name: value for name, value in values.items() if value is not None}:
        from fabricprobe.engine.options import Options
        from fabricprobe.plugin.session import Session

        try:
            config.pluginmanager.register(Session(Options(**given)), SESSION)
        except InputError as error:
            pytest.exit(f"fabricprobe: {error}", returncode=2)


@pytest.fixture(scope="session")
def fabric(request: pytest.FixtureRequest) -> "Acceptance":
    """The cluster under test."""
    session = request.config.pluginmanager.get_plugin(SESSION)
    if not session:
        pytest.exit(
            "fabricprobe: no hosts: give --fabricprobe-hosts, or run `fabricprobe accept`", 2
        )
    acceptance: Acceptance = session.acceptance
    return acceptance
