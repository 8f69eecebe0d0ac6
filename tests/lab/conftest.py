import pytest

from tests.lab.guests import Lab
from tests.lab.image import missing_packages
from tests.lab.slurm import slurm, slurm_cluster  # noqa: F401


@pytest.fixture(scope="session")
def guests(tmp_path_factory, needs):
    needs(missing_packages())
    with Lab(tmp_path_factory.mktemp("lab")) as booted:
        yield booted


@pytest.fixture
def lab(guests):
    yield guests
    for cable in guests.cables.values():
        cable.share = 1
    hung = [host for host in guests.hosts if "TX timeout" in guests.console(host)]
    assert not hung, "QEMU's own network card has hung, which says nothing of the code under test"
