"""The identity service as it starts on a file. test_gallery*.py have its RPCs."""

import shutil
import stat

import numpy as np
import pytest

from gallery_support import BLUE, GREEN, named, serving, stored, views
from support import ENROLLED, NO_ONE, ROOT
from whowhere import IdentityClient, Image, LimitError
from whowhere_services.identity.database import Database
from whowhere_tools.enrolment import crops_by_person
from whowhere_tools.simulator.simulation import introductions

RELEASES = sorted(ROOT.glob("tests/galleries/*.db"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "gallery.db"


@pytest.fixture
def identity(services):
    with IdentityClient(services["identity"].address) as client:
        yield client


def test_simulated_people_are_mostly_named_in_other_rooms_and_never_wrongly(identity):
    unseen = crops_by_person(*introductions([*ENROLLED, NO_ONE], seed=5, views=6), report=pytest.fail)
    names = {person: [answer.name for answer in identity.identify(own)] for person, own in unseen.items()}
    assert set(names.pop(NO_ONE.name)) == {None}
    assert all(set(said) <= {person, None} for person, said in names.items())
    assert np.mean([name is not None for said in names.values() for name in said]) > 0.6


def test_a_message_past_the_limit_is_refused(identity):
    with pytest.raises(LimitError, match="33554432"):
        identity.identify([Image.from_file_bytes(bytes(33 * 2**20))])


def test_only_its_owner_can_read_a_new_gallery(path):
    Database(path).close()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_the_present_format_has_a_sample(path):
    assert stored(path, "select version_num from alembic_version") == [(RELEASES[-1].stem,)]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_a_gallery_of_each_released_format_opens_whole(release, path):
    """Each file holds `views(GREEN)` as green and `views(BLUE)` as blue."""
    shutil.copy(release, path)
    with serving(path) as client:
        assert [(each.name, each.views) for each in client.people()] == [("blue", 10), ("green", 10)]
        assert named(client, GREEN, BLUE) == ["green", "blue"]
        assert client.enroll("green", views(GREEN, 1, 50)) == 11
        assert named(client, GREEN, BLUE) == ["green", "blue"]
