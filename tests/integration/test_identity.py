"""The identity service starts on a file of any released format. test_gallery*.py test its RPCs."""

import shutil
import stat

import numpy as np
import pytest

from support.gallery import BLUE, GREEN, YELLOW, named, serving_here, stored, views
from support.helpers import ENROLLED, NO_ONE, ROOT, started
from whowhere import IdentityClient, Image, LimitError, UnavailableError
from whowhere_services.identity.storage.database import Database
from whowhere_tools.gallery.enrolment import crops_by_person
from whowhere_tools.simulator.simulation import introductions

RELEASES = sorted(ROOT.glob("tests/data/galleries/*.db"))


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
    with serving_here(path) as client:
        assert [(each.name, each.views) for each in client.people()] == [("blue", 10), ("green", 10)]
        assert named(client, GREEN, BLUE) == ["green", "blue"]
        assert client.enroll("green", views(GREEN, 1, 50)) == 11
        assert named(client, GREEN, BLUE) == ["green", "blue"]


def test_the_second_formats_history_opens_whole(path):
    shutil.copy(RELEASES[1], path)
    with serving_here(path) as client:
        assert [each.sighting.name for each in client.events(follow=False)] == [None, "green"]
        assert client.locate("green").frame == "map"
        assert [each.name for each in client.audit()] == ["green", "blue"]


def test_the_first_formats_outfits_score_as_they_did_then_and_need_no_model(path, tmp_path, monkeypatch):
    monkeypatch.setenv("WHOWHERE_MODELS", str(tmp_path / "none"))
    shutil.copy(RELEASES[0], path)
    # The service is started directly, since a command would fetch the model.
    with started("identity", gallery=path) as service, IdentityClient(service.address) as client:
        answers = client.identify(views(GREEN, 1, 50) + views(YELLOW, 1, 50))
        assert [answer.name for answer in answers] == ["green", None]
        scores = [each.score for answer in answers for each in answer.candidates]
        assert scores == pytest.approx([0.99829, 0.14049, 0.11771, 0.04900], abs=1e-4)
        client.merge("blue", "green")
        assert named(client, BLUE) == ["green"]
        with pytest.raises(UnavailableError, match="whowhere models fetch"):
            client.enroll("yellow", views(YELLOW))


def test_the_method_decides_the_descriptor_of_new_outfits_and_both_kinds_match(path):
    with serving_here(path, method="esom") as client:
        client.enroll("green", views(GREEN))
    with serving_here(path) as client:
        client.enroll("blue", views(BLUE))
        assert [each.descriptor for each in client.export_outfits()] == ["body-parts", "hsv-moments"]
        assert named(client, GREEN, BLUE) == ["green", "blue"]
