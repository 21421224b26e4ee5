"""Tests `whowhere people` and `whowhere identify --claim`."""

import json
import subprocess

import pytest
from PIL import Image

from support.gallery import BLUE, GREEN, event, serving_here, views
from support.helpers import WHOWHERE, json_lines, refusal, succeed


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with serving_here(tmp_path_factory.mktemp("gallery") / "gallery.db") as running:
        running.enroll("green", views(GREEN))
        running.record([event(track=1), event("identified", "green", track=1, unix_ns=1_700_000_000 * 10**9)])
        yield running


@pytest.fixture
def people(client):
    return lambda *args: succeed("people", *args, "--identity", client.address)


def test_people_are_listed_and_located(people, monkeypatch):
    monkeypatch.setenv("TZ", "UTC-2")
    seen = "last seen 2023-11-15T00:13:20+02:00 by guard at (1.0, 2.0) in map"
    assert people("list") == f"green: 1 outfit, 10 views; {seen}\n"
    (place,) = json_lines(people("locate", "green", "--json"))
    assert {"robot": "guard", "frame": "map", "x": 1, "y": 2}.items() <= place["last_seen"].items()


def test_events_are_followed_from_a_cursor(client):
    command = [WHOWHERE, "people", "events", "--after=1", "--follow", "--json", "--identity", client.address]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        first = json.loads(process.stdout.readline())
        client.record([event("stranger", label="stranger 1")])
        second = json.loads(process.stdout.readline())
        process.terminate()
    assert (first["cursor"], first["kind"], first["name"]) == (2, "identified", "green")
    assert (second["cursor"], second["kind"], second["label"]) == (3, "stranger", "stranger 1")


def test_a_claim_is_checked(client, tmp_path):
    for file, top in (("a.png", GREEN), ("b.png", BLUE)):
        Image.fromarray(views(top, 1, 50)[0]).save(tmp_path / file)
    lines = json_lines(succeed("identify", tmp_path, "--claim=green", "--json", "--identity", client.address))
    assert [(line["claim"], line["accepted"]) for line in lines] == [("green", True), ("green", False)]


def test_people_are_renamed_merged_forgotten_and_moved_to_another_gallery(people, client, tmp_path):
    file, second = tmp_path / "people.jsonl", tmp_path / "second.db"
    client.enroll("a", views(BLUE, 1))
    client.enroll("b", views(BLUE, 1, 1))
    people("rename", "a", "Zo\u00eb")
    people("merge", "b", "Zo\u00eb")
    people("export", file, "--name", "Zo\u00eb")
    people("forget", "Zo\u00eb")
    assert [each.name for each in client.people()] == ["green"]
    actions = [line["action"] for line in json_lines(people("audit", "--after=3", "--json"))]
    assert actions == ["rename", "merge", "export", "forget"]
    succeed("people", "import", file, "--gallery", second)
    assert json_lines(succeed("people", "list", "--json", "--gallery", second)) == [
        {"name": "Zo\u00eb", "outfits": 2, "views": 2, "last_seen": None, "person": 1, "has_face": False}
    ]


def test_a_mistyped_gallery_is_not_made(tmp_path):
    assert "does not exist" in refusal("people", "forget", "green", "--gallery", tmp_path / "typo.db")
    assert list(tmp_path.iterdir()) == []
