import os
import signal
import tempfile
from pathlib import Path

import hypothesis
import pytest

from support.helpers import ENROLLED, NO_ONE
from whowhere import DetectorClient, GatewayClient, IdentityClient
from whowhere_services import NAMES
from whowhere_tools.gallery.enrolment import crops_by_person
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.simulator.simulation import Simulation, introductions

# The tests start services of their own, which must not be sent a developer's credentials.
os.environ.pop("WHOWHERE_CREDENTIALS", None)

# Nor may the page use a developer's secret, with which their open tab would follow a test's server.
_STATE = tempfile.TemporaryDirectory()
os.environ["XDG_STATE_HOME"] = _STATE.name

# A shell's background job ignores Ctrl-C, and so would the commands that tests stop with it.
signal.signal(signal.SIGINT, signal.default_int_handler)

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def crops():
    """Of the simulated people, by name."""
    with local_services(["detector"]) as running, DetectorClient(running["detector"].address) as detector:
        return crops_by_person(*introductions([*ENROLLED, NO_ONE], seed=0), pytest.fail, detector.detect)


@pytest.fixture(scope="session")
def gallery(tmp_path_factory):
    return tmp_path_factory.mktemp("gallery") / "gallery.db"


@pytest.fixture(scope="session")
def services(gallery, crops):
    """All four, as real processes. Tests that enrol or kill start their own."""
    with local_services(NAMES, gallery) as running:
        with IdentityClient(running["identity"].address) as client:
            for figure in ENROLLED:
                client.enroll(figure.name, crops[figure.name])
        yield running


@pytest.fixture
def gateway(services):
    with GatewayClient(services["gateway"].address) as client:
        yield client


@pytest.fixture(scope="session")
def drive():
    """Eight simulated seconds: each reading with the truth about it."""
    return list(Simulation(seconds=8).with_truth())


@pytest.fixture(scope="session")
def readings(drive):
    return [reading for reading, _ in drive]


@pytest.fixture(scope="session")
def shared():
    data = Path(__file__).parents[2] / "shared" / "data"
    if not data.is_dir():
        pytest.skip("the real data in ../shared/data is not here")
    return data
