"""Cameras that are turned, dark or wrongly calibrated, through the real services."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from support.bags import writing
from support.hall import codes
from support.helpers import ENROLLED, LiveRobot, json_lines, replayed, run, started
from whowhere import (
    Box,
    Calibration,
    DetectorClient,
    Frame,
    GatewayClient,
    Identity,
    IdentityClient,
    Image,
    Intrinsics,
    SensorKind,
    SensorState,
    Transform,
)
from whowhere_services.common.orientation import QuarterTurns
from whowhere_tools.gallery.enrolment import crops_by_person
from whowhere_tools.simulator.simulation import Simulation, introductions

ORANGE = ENROLLED[0]


@pytest.fixture(scope="module")
def walk():
    return list(Simulation(seconds=3, figures=[ORANGE]).readings())


def only(readings, *kinds):
    return [each for each in readings if each.kind in kinds]


def mounted_turned(readings, count):
    """The readings of cameras that are rolled so that their images come turned anticlockwise."""

    def turned(each):
        if isinstance(each, Frame):
            return replace(each, image=Image.lossless(np.ascontiguousarray(np.rot90(each.pixels(), count))))
        if isinstance(each, Calibration) and (lens := each.intrinsics):
            mount = each.mount
            for _ in range(count):
                lens = Intrinsics(
                    lens.height, lens.width, lens.fy, lens.fx, lens.cy, lens.width - lens.cx, lens.distortion
                )
                mount = mount @ Transform.planar(0, 0, np.pi / 2)
            return replace(each, mount=mount, intrinsics=lens)
        return each

    return list(map(turned, readings))


def with_color(readings, change):
    is_color = lambda each: isinstance(each, Frame) and each.kind is SensorKind.COLOR  # noqa: E731
    return [
        Frame.color(each.stamp_ns, change(each.pixels()).clip(0, 255).astype("u1"))
        if is_color(each)
        else each
        for each in readings
    ]


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize(
    "kinds", [tuple(SensorKind), (SensorKind.COLOR, SensorKind.ODOMETRY)], ids=["all", "colour"]
)
def test_a_camera_on_its_side_or_upside_down_finds_and_names_as_an_upright_one(gateway, walk, count, kinds):
    (upright, _), (turned, problems) = (
        replayed(gateway, each) for each in (only(walk, *kinds), mounted_turned(only(walk, *kinds), count))
    )
    (expected,), (person,) = upright[-1].people, turned[-1].people
    assert (person.name, problems) == (ORANGE.name, [])
    assert (person.track.motion.x, person.track.motion.y) == pytest.approx(
        (expected.track.motion.x, expected.track.motion.y), abs=0.1
    )
    # The box is in the image as the camera sent it.
    width, height = next(each for each in walk if isinstance(each, Frame)).image.size()
    x0, y0, x1, y1 = map(round, expected.track.box)
    mask = np.zeros((height, width), bool)
    mask[y0:y1, x0:x1] = True
    rows, columns = np.rot90(mask, count).nonzero()
    assert person.track.box.overlap(Box(columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)) > 0.8


def test_people_are_enrolled_from_a_camera_on_its_side(services):
    readings, labels = introductions([ORANGE], seed=1, views=4)
    with (
        DetectorClient(services["detector"].address) as detector,
        IdentityClient(services["identity"].address) as identity,
    ):
        crops = crops_by_person(mounted_turned(readings, 1), labels, pytest.fail, detector.detect)[
            ORANGE.name
        ]
        assert {each.name for each in identity.identify(crops)} == {ORANGE.name}


@pytest.mark.parametrize("count", range(4))
def test_a_turned_lens_projects_where_the_turned_image_shows(count):
    turns, lens = QuarterTurns(count), Intrinsics(640, 480, 400, 420, 300, 250, (-0.2, 0.05, 0.01, -0.02))
    mount, point = Transform.level_camera(0, 0, 1), np.array([[3.0, 1.0, 0.2]])
    ((u, v),) = lens.project(mount.inverse().apply(point))
    (turned,) = turns.lens(lens).project(turns.mount(mount).inverse().apply(point))
    assert turned == pytest.approx(turns.box(Box(u, v, u, v), 640, 480)[:2])
    assert QuarterTurns.of(turns.mount(mount)) == turns.back


def test_a_lone_camera_that_leans_is_blind_when_it_finds_nobody(gateway):
    empty = only(Simulation(seconds=1, figures=[]).readings(), SensorKind.COLOR)
    empty[0] = replace(empty[0], mount=empty[0].mount @ Transform.planar(0, 0, 0.7))
    results, _ = replayed(gateway, empty)
    assert (results[-1].blind, codes(results[-1])) == (True, {("color", "bad_mount")})


@pytest.mark.parametrize("gain", [0.04, 0.1, 12])
def test_a_badly_exposed_camera_is_degraded_and_gives_no_verdicts(gateway, walk, gain):
    results, problems = replayed(gateway, with_color(walk, lambda pixels: pixels * float(gain)))
    assert {person.identity for result in results for person in result.people} == {Identity.UNDECIDED}
    assert (len(results[-1].people), codes(results[-1])) == (1, {("color", "bad_exposure")})
    assert [each.state for each in results[-1].sensors if each.kind is SensorKind.COLOR] == [
        SensorState.DEGRADED
    ]
    assert [each.code for each in problems] == ["bad_exposure"]


def test_somebody_in_a_dark_corner_of_a_bright_room_is_no_stranger(gateway, walk):
    def lamp_in_a_corner(pixels):
        dark = pixels * 0.04
        dark[:60, :80] = 255
        return dark

    results, _ = replayed(gateway, with_color(walk, lamp_in_a_corner))
    assert {person.identity for result in results for person in result.people} == {Identity.UNDECIDED}


def test_the_camera_takes_over_from_a_dead_laser(gateway, walk):
    dead = [replace(each, ranges=each.ranges * 0) if hasattr(each, "ranges") else each for each in walk]
    last = replayed(gateway, dead)[0][-1]
    assert ([each.name for each in last.people], last.blind) == ([ORANGE.name], False)
    assert codes(last) == {("laser", "laser_no_data")}


def recalibrated(readings, **changes):
    is_meant = lambda each: isinstance(each, Calibration) and each.kind is SensorKind.COLOR  # noqa: E731
    return [replace(each, **changes) if is_meant(each) else each for each in readings]


def depth_in_fifths(readings):
    is_meant = lambda each: isinstance(each, Frame) and each.kind is SensorKind.DEPTH  # noqa: E731
    return [
        Frame.depth(each.stamp_ns, (each.pixels() * 7.0).clip(0, 65_000).astype("u2"))
        if is_meant(each)
        else each
        for each in readings
    ]


@pytest.mark.parametrize(
    ("code", "spoil"),
    [
        (
            "bad_intrinsics",
            lambda readings: recalibrated(readings, intrinsics=Intrinsics(640, 480, 200, 200, 160, 120)),
        ),
        ("bad_mount", lambda readings: recalibrated(readings, mount=Transform(z=1))),
        ("wrong_unit", depth_in_fifths),
        ("bad_exposure", lambda readings: with_color(readings, lambda pixels: pixels * 0.04)),
    ],
)
def test_doctor_replay_and_a_live_stream_find_the_same_fault(services, gateway, walk, tmp_path, code, spoil):
    readings = spoil(walk[:60])
    with writing(tmp_path / "bag") as bag:
        bag.robot(readings)
    examined = run("doctor", tmp_path / "bag", "--json")
    (finding,) = (each for each in json_lines(examined.stdout) if each["level"] == "fault")
    assert (examined.returncode, finding["code"]) == (1, code)
    replay = run("replay", tmp_path / "bag", "--gateway", services["gateway"].address)
    assert finding["text"] in replay.stderr
    assert [each["code"] for each in json_lines(replay.stdout)[-1]["faults"]] == [code]
    with closing(LiveRobot(gateway)) as robot:
        robot.send(*readings)
        assert code in {each.code for each in robot.result(lambda result: result.faults).faults}


def test_a_silent_laser_and_background_subtraction_do_not_lower_the_networks_threshold(services):
    """With a laser the network looks, and its unlikely boxes are nobody."""
    full, empty = (
        next(
            each
            for each in only(Simulation(figures=figures, seconds=1).readings(), SensorKind.COLOR)
            if isinstance(each, Frame)
        ).pixels()
        for figures in ([ORANGE], [])
    )
    ghosts = (
        Frame.color(0, (share * full + (1 - share) * empty).astype("u1")) for share in np.arange(0, 1, 0.02)
    )
    addresses = {name: services[name].address for name in ("tracker", "detector", "identity")}
    with DetectorClient(addresses["detector"]) as detector:
        faint = next(each for each in ghosts if 0.1 < detector.detect(each.image).score < 0.45)
    frames = [replace(faint, stamp_ns=k * 10**8) for k in range(1, 9)]
    with (
        started("gateway", camera_method="background", **addresses) as own,
        GatewayClient(own.address) as client,
        closing(LiveRobot(client)) as robot,
    ):
        robot.send(Calibration("laser", SensorKind.LASER))
        robot.result(lambda result: result.blind)
        for frame in frames:
            robot.send(frame)
            assert robot.result(lambda result, own=frame: result.stamp_ns == own.stamp_ns).people == ()
