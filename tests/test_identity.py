import shutil
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from support import ENROLLED, NO_ONE, ROOT, dressed, started
from whowhere import IdentityClient, Image, InvalidInputError, LimitError
from whowhere_services.identity import esom, features, schema
from whowhere_services.identity.database import Database
from whowhere_services.identity.gallery import Gallery
from whowhere_tools.enrolment import crops_by_person
from whowhere_tools.simulator.simulation import introductions

GREEN, BLUE, YELLOW, GREY = (40, 170, 70), (40, 80, 200), (220, 200, 40), (70, 80, 100)


def views(top, count=10, start=0):
    return [dressed(top, GREY, seed) for seed in range(start, start + count)]


@contextmanager
def serving(path):
    with started("identity", gallery=path) as service, IdentityClient(service.address) as client:
        yield service, client


@pytest.fixture
def path(tmp_path):
    return tmp_path / "gallery.db"


@pytest.fixture
def own(path):
    with closing(Database(path)) as database:
        yield Gallery(database)


@pytest.fixture
def identity(services):
    with IdentityClient(services["identity"].address) as client:
        yield client


def stored(path, query):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(query).fetchall()


def test_the_features_are_mean_and_variance_of_hsv_in_a_sixth_a_third_and_a_half():
    crop = np.repeat(
        np.array([(0, 255, 0), (0, 0, 102), (0, 0, 0), (255, 255, 255)], "u1"), [32, 64, 48, 48], axis=0
    )
    head, torso, legs = features.describe(np.repeat(crop[:, None], 96, axis=1)).reshape(3, 6)
    assert head == pytest.approx([1 / 3, 1, 1, 0, 0, 0], abs=0.005)
    assert torso == pytest.approx([2 / 3, 1, 0.4, 0, 0, 0], abs=0.005)
    assert legs == pytest.approx([0, 0, 0.5, 0, 0, 0.25], abs=0.005)


def test_a_map_has_25_units_that_cover_both_of_two_looks():
    vectors = np.array([features.describe(crop) for crop in views(GREEN) + views(BLUE)])
    units = esom.train_map(vectors).units
    assert units.shape == (25, 18)
    assert np.linalg.norm(vectors[:, None] - units, axis=-1).min(axis=1).max() < 0.05


def test_simulated_people_are_mostly_named_in_other_rooms_and_never_wrongly(identity):
    unseen = crops_by_person(*introductions([*ENROLLED, NO_ONE], seed=5, views=6), report=pytest.fail)
    names = {person: [answer.name for answer in identity.identify(own)] for person, own in unseen.items()}
    assert set(names.pop(NO_ONE.name)) == {None}
    assert all(set(said) <= {person, None} for person, said in names.items())
    assert np.mean([name is not None for said in names.values() for name in said]) > 0.6


def test_candidates_come_best_first_also_for_a_stranger(own):
    own.enroll("green", views(GREEN))
    own.enroll("blue", views(BLUE))
    known, stranger = own.identify([dressed(GREEN, GREY, 99), dressed(YELLOW, (230, 230, 230))])
    assert (known.name, [each.name for each in known.candidates]) == ("green", ["green", "blue"])
    assert known.candidates[0].score > 0.5 > known.candidates[1].score
    assert stranger.name is None
    assert 0.5 > stranger.candidates[0].score > stranger.candidates[1].score


def test_it_works_with_nobody_enrolled_and_with_one_view_of_one_person(own):
    assert own.identify(views(GREEN, 1))[0].candidates == ()
    own.enroll("green", views(GREEN, 1))
    assert [answer.name for answer in own.identify(views(GREEN, 1, 5) + views(BLUE, 1))] == ["green", None]


def test_two_people_in_the_same_clothes_get_no_name(own):
    own.enroll("first", views(GREEN))
    own.enroll("second", views(GREEN))
    assert [answer.name for answer in own.identify(views(GREEN, 3) + views(GREEN, 3, 50))] == [None] * 6


def test_enrolling_one_person_retrains_nobody_else(own, path):
    own.enroll("green", views(GREEN))
    before = stored(path, "select * from outfits")
    own.enroll("blue", views(BLUE))
    assert stored(path, "select * from outfits")[:1] == before


def test_more_views_add_to_a_person_and_a_repeated_call_does_not(own):
    assert own.enroll("Zoe\u0308", views(GREEN)) == 10
    assert own.enroll(" Zo\u00eb ", views(GREEN)) == 10
    assert own.enroll("Zo\u00eb", views(BLUE)) == 20
    assert [answer.name for answer in own.identify(views(GREEN, 1, 50) + views(BLUE, 1, 50))] == [
        "Zo\u00eb"
    ] * 2


def test_an_acknowledged_enrolment_survives_a_kill(path):
    name = "李 '); drop table people; --"
    with serving(path) as (service, client):
        client.enroll(name, views(GREEN))
        service.process.kill()
    with serving(path) as (_, client):
        assert client.identify(views(GREEN, 1, 50))[0].name == name


def test_two_processes_on_one_file_lose_none_of_each_others_views(path):
    with serving(path) as (_, first), serving(path) as (_, second), ThreadPoolExecutor(4) as pool:
        counts = pool.map(lambda k: (first, second)[k % 2].enroll("green", views(GREEN, 1, k)), range(12))
        assert sorted(counts) == list(range(1, 13))
        first.enroll("blue", views(BLUE))
        assert second.identify(views(BLUE, 1, 50))[0].name == "blue"


@pytest.mark.parametrize(
    ("name", "pictures", "cause"),
    [
        ("new", [*views(YELLOW), Image.from_file_bytes(b"junk")], "crop 11: the image cannot be decoded"),
        ("new", [], "at least one crop"),
        (" ", views(YELLOW), "name is empty"),
        ("a\x1b[2J", views(YELLOW), "control character"),
        ("n" * 201, views(YELLOW), "limit of 200"),
    ],
)
def test_a_bad_enrolment_is_refused_and_stores_nothing(identity, gallery, name, pictures, cause):
    with pytest.raises(InvalidInputError, match=cause):
        identity.enroll(name, pictures)
    assert len(stored(gallery, "select * from people")) == len(ENROLLED)


def test_a_message_past_the_limit_is_refused(identity):
    with pytest.raises(LimitError, match="33554432"):
        identity.identify([Image.from_file_bytes(bytes(33 * 2**20))])


def test_only_its_owner_can_read_a_new_gallery(own, path):
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_the_migrations_make_the_schema(path):
    with closing(Database(path)) as database, database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


@pytest.mark.parametrize("release", sorted(ROOT.glob("tests/galleries/*.db")), ids=lambda path: path.stem)
def test_a_gallery_of_each_released_format_opens_whole(release, path):
    """Each file holds `views(GREEN)` as green and `views(BLUE)` as blue."""
    shutil.copy(release, path)
    with closing(Database(path)) as database:
        gallery = Gallery(database)
        assert [each.name for each in gallery.identify(views(GREEN, 1, 50) + views(BLUE, 1, 50))] == [
            "green",
            "blue",
        ]
        assert gallery.enroll("green", views(GREEN, 1, 50)) == 11


@pytest.mark.parametrize(
    "statement", ["drop table alembic_version", "update alembic_version set version_num = '9999'"]
)
def test_another_or_a_newer_database_is_refused_untouched(path, statement):
    Database(path).close()
    stored(path, statement)
    before = path.read_bytes()
    with pytest.raises(InvalidInputError, match="not a gallery, or is one from a newer"):
        Database(path)
    assert path.read_bytes() == before
