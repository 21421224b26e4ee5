"""Tests what must be true of the tracker for any input."""

import itertools
import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from filterpy.kalman import KalmanFilter
from hypothesis import given
from hypothesis import strategies as st

from support.laser_scenes import OFFICE, person, placed, scan, times
from whowhere import PlacedScan, Scan, Transform
from whowhere.tracker import Coverage, Observation, Observations
from whowhere_services.common.pose2d import Pose2D
from whowhere_services.tracker.config.filtering import GATE_99_9
from whowhere_services.tracker.config.laser import ScanMatcherConfig
from whowhere_services.tracker.filtering.data_association import assign
from whowhere_services.tracker.filtering.kalman import (
    IDENTITY_2D,
    KalmanFilters,
    Measurements,
    constant_velocity_model,
    initial_estimates,
)
from whowhere_services.tracker.laser.leg_network import LegNetwork
from whowhere_services.tracker.laser.polar_scan import PolarScan
from whowhere_services.tracker.laser.scan_matcher import ScanMatcher
from whowhere_services.tracker.pipeline import learned_method
from whowhere_services.tracker.session import TrackingSession
from whowhere_services.tracker.static_map import StaticMap

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

LEARNED = learned_method(LegNetwork.load(), StaticMap())
seeds = st.integers(0, 2**32).map(np.random.default_rng)


@given(seeds, st.floats(0.01, 1), st.floats(0, 1))
def test_the_array_filter_agrees_with_filterpy(rng, dt, lag):
    root = rng.normal(size=(2, 2))
    found = Measurements(rng.normal(size=2).view(complex), (root @ root.T + 0.01 * IDENTITY_2D)[None], lag)
    ours = KalmanFilters(*initial_estimates(Measurements(np.array([1j]), IDENTITY_2D[None]), 1.0))
    theirs = KalmanFilter(4, 2)
    theirs.x, theirs.P = ours.states[0].copy(), ours.covariances[0].copy()
    ours.predict(dt, np.ones(1))
    ours.update(np.array([0]), found)
    transition, noise = constant_velocity_model(dt)
    theirs.predict(F=transition, Q=noise)
    theirs.update(found.positions.view(float), R=found.covariances[0], H=constant_velocity_model(-lag)[0][:2])
    assert ours.states[0] == pytest.approx(theirs.x)
    assert ours.covariances[0] == pytest.approx(theirs.P)


@given(seeds)
def test_association_is_the_best_of_all_pairings(rng):
    tracks, found = (
        Measurements(rng.uniform(0, 1, 8).view(complex), np.tile(IDENTITY_2D, (4, 1, 1))) for _ in range(2)
    )
    rows, columns = assign(
        KalmanFilters(*initial_estimates(tracks, 1.0)), found, np.full((4, 4), 10.0), GATE_99_9
    )
    squares = np.abs(tracks.positions[:, None] - found.positions) ** 2
    best = min(squares[range(4), order].sum() for order in itertools.permutations(range(4)))
    assert squares[rows, columns].sum() == pytest.approx(best)


@given(st.floats(-0.15, 0.15), st.floats(-0.15, 0.15), st.floats(-0.1, 0.1))
def test_scan_matching_finds_how_the_scanner_moved(x, y, yaw):
    before, after = (PolarScan(scan(0, OFFICE, pose), Transform()) for pose in ((0, 0, 0), (x, y, yaw)))
    found = ScanMatcher(ScanMatcherConfig()).match(after, before, Pose2D())
    assert (found.translation, found.yaw) == (
        pytest.approx(complex(x, y), abs=0.03),
        pytest.approx(yaw, abs=0.01),
    )


@st.composite
def any_scan(draw):
    rng, beams = draw(seeds), draw(st.sampled_from([1, 2, 5, 90, 700]))
    step = draw(st.sampled_from([-1, 1])) * min(
        draw(st.sampled_from([1e-300, 1e-4, 0.009, 0.3, 6])), 12 / beams
    )
    values = [np.nan, np.inf, 0, 1e-40, 0.002, 0.3, 2, 2.05, 24, 9000]
    ranges = rng.choice(values, beams).repeat(draw(st.integers(1, 30)))[:beams].astype("f4")
    pitch = draw(st.sampled_from([0, 0.1, math.pi / 2, math.pi]))
    laser = Transform(draw(st.sampled_from([0, 1, 9e7])), qy=math.sin(pitch / 2), qw=math.cos(pitch / 2))
    first = -step * beams / 2
    readings = Scan(0, ranges, first, first + step * (beams - 1), step, sensor=draw(st.sampled_from("ab")))
    return PlacedScan(readings, "odom", laser)


variances = st.sampled_from([1e-12, 0.01, 9e7])
any_look = st.builds(
    Observations,
    st.just(0),
    st.just("odom"),
    st.lists(
        st.builds(
            Observation,
            st.sampled_from([0, 2, 9e7]),
            st.floats(-1, 1),
            variances,
            st.just(0),
            variances,
            st.floats(0, 1),
        ),
        max_size=4,
    ),
    st.sampled_from("cd"),
    st.none() | st.just(Coverage(0, 0, 0, 1, 0, math.inf)),
)


@given(
    st.lists(st.tuples(st.sampled_from([0, 1, 10**8, 2 * 10**8, 10**17]), any_scan() | any_look), max_size=12)
)
def test_any_valid_stream_gives_finite_tracks_whose_numbers_never_come_back(steps):
    tracking, stamp_ns, current, ended = TrackingSession(LEARNED, StaticMap()), 0, set(), set()
    for pause_ns, reading in steps:
        stamp_ns += pause_ns
        if isinstance(reading, PlacedScan):
            answer = tracking.step(replace(reading, scan=replace(reading.scan, stamp_ns=stamp_ns)))
        else:
            answer = tracking.step(replace(reading, stamp_ns=stamp_ns))
            assert len(answer.matches) == len(reading.people)
        found = {each.number for each in answer.tracks}
        assert len(found) == len(answer.tracks)
        assert set(answer.matches) <= found | {0}
        ended |= current - found
        current = found
        assert not found & ended
        for each in answer.tracks:
            assert np.isfinite([*each.motion.position_after(1), *each.motion.covariance.flat]).all()
            assert 0 < each.probability < 1


def test_a_streams_state_does_not_grow():
    scans = [placed(t, OFFICE + person(4 - 2j, 1j, t) * (t < 3), degrees=1) for t in times(5.8, 5)]
    tracking, sizes = TrackingSession(LEARNED, StaticMap()), []
    for lap in range(30):
        for each in scans:
            stamp_ns = each.stamp_ns + lap * 6 * 10**9
            tracking.step(replace(each, scan=replace(each.scan, stamp_ns=stamp_ns)))
            tracking.step(Observations(stamp_ns, "odom", [], "color", Coverage(0, 0, 0, 3, 0, 9)))
        sizes.append(len(pickle.dumps(tracking)))
    assert max(sizes[15:]) < max(sizes[:15]) + 1000
