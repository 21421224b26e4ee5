"""Tests that a robot's link treats its cameras alike."""

import numpy as np

from whowhere import Calibration, Frame, SensorKind
from whowhere.robot.incoming import Incoming
from whowhere.robot.outgoing import Outgoing


def test_on_a_link_with_room_for_one_frame_at_a_time_the_cameras_take_turns():
    outgoing, sent = Outgoing(Incoming(60), 60), []
    requests = outgoing.begin()
    for step in range(6):
        for name in "abc":
            outgoing.add(Frame.color(step, np.zeros((1, 1), "u1"), name))
        request = next(requests)
        outgoing.received(request.receipt)
        sent.append(request.frame.sensor)
    assert "".join(sent) == "abcabc"


def test_colour_and_depth_with_one_name_each_keep_their_calibration():
    outgoing, kinds = Outgoing(Incoming(60), 60), [SensorKind.COLOR, SensorKind.DEPTH]
    for kind in kinds:
        outgoing.add(Calibration("front", kind))
    outgoing.add(Frame.color(0, np.zeros((1, 1), "u1"), "front"))
    requests = outgoing.begin()
    assert [next(requests).calibration.kind for _ in kinds] == [kind.value for kind in kinds]
