"""Tests the check that a camera places people where the laser finds them."""

import numpy as np
import pytest

from support.calibration import LENS, detections_of, laser_tracks, mount_of, wanderers
from whowhere import Transform
from whowhere_services.common.camera_model import CameraModel
from whowhere_services.common.checks.alignment import AlignmentCheck


def findings(check, people, given, seconds, laser_people=None, start_s=0):
    """Return the check's finding after each image of a level camera, said to have the mount `given`."""
    rng, camera, found = np.random.default_rng(0), CameraModel("odom", Transform(), given, LENS), []
    for time_s in np.arange(start_s, start_s + seconds, 0.2):
        scan = laser_tracks(stamp_ns := round(time_s * 1e9), (laser_people or people)(time_s), rng)
        check.add(stamp_ns, camera, detections_of(people(time_s), mount_of(), rng), [scan])
        found.append(check.finding)
    return found


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (mount_of(yaw=9), "9 degrees too far left"),
        (mount_of(yaw=-120), "120 degrees too far right"),
        (mount_of(x=-1.2), "% of their distance"),
    ],
)
def test_an_error_is_measured_within_three_seconds(given, text):
    found = findings(AlignmentCheck(), wanderers(0), given, 10)
    assert all(found[15:])
    assert text in found[-1].text


def test_a_knock_is_noticed_after_long_agreement_and_the_fault_ends_with_its_cause():
    check, people = AlignmentCheck(), wanderers(2)
    assert not any(findings(check, people, mount_of(yaw=1.5), 60))
    assert check.is_confirmed
    assert all(findings(check, people, mount_of(yaw=10), 20, start_s=60)[30:])
    assert not check.is_confirmed
    assert not any(findings(check, people, mount_of(), 30, start_s=80)[75:])


@pytest.mark.parametrize("seed", range(4))
def test_a_crowd_of_which_each_sensor_sees_only_a_part_is_no_fault(seed):
    crowd = wanderers(seed, 9)
    assert not any(findings(AlignmentCheck(), lambda s: crowd(s)[:6], mount_of(), 60, lambda s: crowd(s)[3:]))


def test_somebody_whom_the_laser_misses_is_no_evidence_even_beside_something_that_moves():
    check = AlignmentCheck()
    assert not any(findings(check, lambda _: [3 + 0j], mount_of(), 120, lambda _: [3 + 0.6j]))
    assert not check.is_confirmed
