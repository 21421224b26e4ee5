"""Tests features where they meet: a lidar with cameras and a map, and a face with outfits and history."""

from dataclasses import replace
from types import SimpleNamespace

from support.faces import import_face
from support.gallery import BLUE, GREEN, event, named, stored, views
from support.helpers import ENROLLED, replayed
from support.room import Room, track
from support.site import plain_map, rectangle, site_here
from whowhere import Event, EventFilter, IdentityClient, Mode, People, SensorKind, SiteClient
from whowhere.images import as_messages
from whowhere.v1 import identity_pb2 as pb
from whowhere_services.gateway.outputs.stages import RecordingStage
from whowhere_services.gateway.site.robot_site import RobotSite
from whowhere_tools.simulator.lidar import Lidar
from whowhere_tools.simulator.simulation import SimulatedRobot
from whowhere_tools.simulator.world import World

SECOND = 10**9
NOON = 1_700_000_000 * SECOND


def test_a_replay_with_a_lidar_four_cameras_and_a_map_is_repeatable_and_stores_nothing(services, gateway):
    kinds = SensorKind.LASER, SensorKind.ODOMETRY, SensorKind.COLOR
    robot = SimulatedRobot(World(0, ENROLLED[:1]), kinds=kinds, cameras=4, lidar=Lidar())
    robot.map_name = "attic"
    # It turns on the spot, so that the walker passes from one camera to the next.
    robot.drive(0, -1.2)
    readings = [reading for _ in range(20) for reading, _ in robot.step_with_truth()]
    address = services["identity"].address
    with SiteClient(address) as site, IdentityClient(address) as identity:
        site.set_map(plain_map("attic"))
        site.set_areas([rectangle("loft", -20, -15, 20, 15, map="attic")])
        try:
            records = len(list(identity.audit()))
            (first, problems), (second, _) = (replayed(gateway, readings, "surveyor") for _ in range(2))
            assert len(list(identity.audit())) == records
            assert list(site.events(EventFilter(robot="surveyor"))) == []
            assert "surveyor" not in [each.robot for each in site.robots()]
        finally:
            site.set_areas(remove=["loft"])
            site.remove_map("attic")
    assert [replace(each, stream_id="").to_proto() for each in first] == [
        replace(each, stream_id="").to_proto() for each in second
    ]
    people = [person for result in first for person in result.people]
    assert (problems, {person.areas for person in people}) == ([], {("loft",)})
    walker = [person for person in people if person.name]
    assert {person.name for person in walker} == {ENROLLED[0].name}
    assert {camera for person in walker for camera in person.track.boxes} >= {"color", "color2"}


def test_a_taught_outfit_and_visits_follow_a_renaming_and_a_merge_and_go_with_forgetting(tmp_path):
    with site_here(path := tmp_path / "gallery.db") as (identity, site):
        teaching = pb.Teaching(person=import_face(identity, "an", 0), robot="guard")
        identity._stub.Enroll(pb.EnrollRequest(crops=as_messages(views(BLUE)), teaching=teaching))
        identity.enroll("ann", views(GREEN))
        stranger = {"track": 1, "label": "person 1", "is_stranger": True}
        steps = (
            (0, "stranger", stranger),
            (5, "left", stranger),
            (60, "identified", {"track": 2, "label": "person 1", "name": "an"}),
            (70, "left", {"track": 2, "name": "an"}),
        )
        identity.record(
            [
                event(kind, stamp_ns=at * SECOND, unix_ns=NOON + at * SECOND, areas=("store",), **fields)
                for at, kind, fields in steps
            ]
        )
        identity.rename("an", "anne")
        identity.merge("anne", "ann")
        assert named(identity, BLUE) == ["ann"]
        assert [(each.origin, bool(each.expires_unix_ns)) for each in identity.outfits("ann")] == [
            ("import", False),
            ("face", True),
            ("enroll", False),
        ]
        assert [(each.area, each.duration_s) for each in site.visits("ann")] == [("store", 5), ("store", 10)]

        identity.forget("ann")
        assert [each.name for each in identity.audit() if each.name] == []
    tables = "people", "outfits", "view_checksums", "sightings", "events", "event_areas"
    assert [table for table in tables if stored(path, f"select * from {table}")] == []


def test_somebody_who_is_named_after_they_have_gone_has_visits_and_can_be_forgotten(tmp_path):
    room, items = Room(), []
    session = SimpleNamespace(resolver=room.resolver, site=RobotSite())
    stage = RecordingStage(session, SimpleNamespace(add=items.extend), NOON)
    # One stranger comes twice, on the tracks 1 and 3, and another stranger in between.
    for number, look in ((1, 1), (2, 2), (3, 1), (4, 2)):
        room.hold(track(number))
        for _ in range(21):
            room.show(number, look)
            people = room.resolver.people(room.tracks)
            stage.on_result(People("guard", "s", Mode.LIVE, room.now, "odom", people, False, (), None), None)
    room.resolver.confirm(3, "ann", 1.0, 1)

    with site_here(tmp_path / "gallery.db") as (identity, site):
        identity.enroll("ann", views(GREEN))
        events = [each for each in items if isinstance(each, Event)]
        identity.record(events, [each for each in items if not isinstance(each, Event)])
        assert identity.locate("ann").track == 3
        visits = site.visits("ann")
        assert (visits[0].start_unix_ns, visits[-1].end_unix_ns) == (NOON, identity.locate("ann").unix_ns)
        identity.forget("ann")
        assert {each.sighting.track for each in site.events()} == {2, 4}
