"""A large gallery keeps few views in memory, and still names the same people."""

import itertools
from contextlib import closing

from support.gallery import named, serving_here, views
from whowhere_services.identity import gallery_cache
from whowhere_services.identity.recognition import Recogniser
from whowhere_services.identity.storage.database import Database

TOPS = list(itertools.product((30, 220), repeat=3))


def test_summaries_name_the_same_people_and_change_nothing_stored(tmp_path, monkeypatch):
    path, everybody = tmp_path / "gallery.db", [str(top) for top in TOPS]
    with serving_here(path) as client:
        for top in TOPS:
            client.enroll(str(top), views(top))
        assert named(client, *TOPS) == everybody
        exported = list(client.export_outfits())

    monkeypatch.setattr(gallery_cache, "_MAX_WHOLE_OUTFITS", 3)
    with serving_here(path) as client:
        assert named(client, *TOPS) == everybody
        assert list(client.export_outfits()) == exported

    with closing(Database(path)) as database, database.transaction() as connection:
        snapshot = gallery_cache._read_snapshot(connection, gallery_cache._Snapshot(), Recogniser())
    assert sorted(len(each.views) for each in snapshot.stored_outfits.values()) == [1] * 5 + [10] * 3
