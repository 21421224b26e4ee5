"""Tests the pacing of readings, on a simulated link with its own clock."""

from collections import Counter, deque

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whowhere import SensorKind
from whowhere.robot.pacing import Pacer

LASER, COLOR, DEPTH = SensorKind.LASER, SensorKind.COLOR, SensorKind.DEPTH
SIZES = {LASER: 3000, COLOR: 50_000, DEPTH: 250_000}


def paced(bytes_per_s, round_trip_s=0.01, kinds=tuple(SIZES), seconds=60, stall=(0, 0)):
    """Simulate sensors at 10 Hz on a link that carries nothing during the interval `stall`, in seconds.

    Return, by sensor kind, the share of the readings that was sent, and the delay of each in seconds.
    """
    pacer, receipts, free_at = Pacer(), deque(), 0.0
    waiting, sent, delays = {}, Counter(), {kind: [] for kind in kinds}
    for tick in range(seconds * 100):
        now = tick / 100
        while receipts and receipts[0][0] <= now:
            pacer.received(receipts.popleft()[1], now)
        if tick % 10 == 0:
            waiting = dict.fromkeys(kinds, now)
        for kind in list(waiting):
            if pacer.admits(kind, now):
                start = max(free_at, stall[1] if stall[0] <= now < stall[1] else now)
                free_at = start + SIZES[kind] / bytes_per_s
                sent[kind] += 1
                delays[kind].append(free_at - waiting.pop(kind))
                if receipt := pacer.sending(kind, now):
                    receipts.append((free_at + round_trip_s, receipt))
    return {kind: sent[kind] / seconds / 10 for kind in kinds}, delays


@pytest.mark.parametrize("round_trip_s", [0.001, 0.1, 0.3])
def test_a_wide_link_carries_everything_however_long_it_is(round_trip_s):
    shares, _ = paced(10e6, round_trip_s)
    assert min(shares.values()) > 0.98


@settings(max_examples=15)
@given(st.floats(130e3, 5e6), st.floats(0.001, 0.2))
def test_on_a_narrow_link_scans_get_through_in_time_and_some_colour_too(bytes_per_s, round_trip_s):
    shares, delays = paced(bytes_per_s, round_trip_s, seconds=30)
    assert shares[LASER] > 0.93
    assert np.percentile(delays[LASER], 90) < 0.5
    assert max(delays[LASER]) < 1
    assert shares[COLOR] > 0.02
    assert shares[DEPTH] <= shares[COLOR]


def test_depth_is_not_even_tried_where_colour_comes_late():
    assert paced(100e3)[0][DEPTH] == 0


def test_a_link_too_narrow_for_the_scans_builds_no_backlog():
    shares, delays = paced(15e3, kinds=[LASER])
    assert shares[LASER] > 0.45
    assert max(delays[LASER]) < 2


def test_with_no_laser_colour_fills_the_link():
    shares, delays = paced(250e3, kinds=[COLOR])
    assert shares[COLOR] > 0.4
    assert max(delays[COLOR]) < 0.7


def test_one_short_stall_costs_the_cameras_little():
    shares, _ = paced(10e6, seconds=20, stall=(5, 6))
    assert min(shares.values()) > 0.8
