"""Tests the states that `Follower` gives for results that are made up here."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import whowhere as ww
from whowhere import Follower, Identity, InvalidInputError

SEEN, PREDICTED, IN_DOUBT, LOST, BLIND = ww.TargetState
CAMERA = ww.SensorStatus("front", ww.SensorKind.COLOR, ww.SensorState.OK, 0.0)


def person(number=1, x=2.0, name=None, label="", seen=True, sensors=("laser", "front")):
    motion = None if x is None else ww.Motion(x, 0, 1, 0, 0.01 * np.eye(4))
    identity = Identity.KNOWN if name else Identity.UNDECIDED
    return ww.Person(
        ww.Track(number, seen, motion, sensors=sensors), identity, name, 1.0 if name else 0.0, label
    )


def ada(number=1, x=2.0, **more):
    return person(number, x, "Ada", **more)


def result(seconds, *people, **changes):
    plain = ww.People("r", "s", ww.Mode.LIVE, round(seconds * 1e9), "odom", people, False, (CAMERA,), None)
    return replace(plain, **changes)


def states(*results, follower=None):
    follower = follower or Follower(name="Ada")
    return [follower.update(each).state for each in results]


def by_label():
    return Follower(label="stranger 1", stream_id="s")


def test_a_person_is_found_by_name_or_else_by_label():
    people = person(1, 0, label="stranger 1"), ada(2), person(3, 4)
    now = result(0, *people)
    assert [Follower.of(now, each).update(now).person for each in people[:2]] == list(people[:2])
    with pytest.raises(InvalidInputError, match="no name or label yet"):
        Follower.of(now, people[2])


@pytest.mark.parametrize(
    "keys", [{}, {"label": "a"}, {"name": "a", "label": "b", "stream_id": "s"}, {"name": " "}]
)
def test_it_needs_a_name_or_a_label_with_its_stream(keys):
    with pytest.raises(InvalidInputError):
        Follower(**keys)


def test_somebody_who_leaves_is_predicted_then_lost_and_is_seen_again_on_a_new_track():
    follower = Follower(name="Ada")
    assert states(result(0), result(1, ada()), result(1.5, ada(seen=False)), follower=follower) == [
        LOST,
        SEEN,
        PREDICTED,
    ]
    target = follower.update(result(2.5))
    assert (target.state, target.person, target.predict(3 * 10**9).x) == (PREDICTED, None, 4)
    lost = follower.update(result(3.1))
    assert (lost.state, lost.predict(3 * 10**9), follower.last_seen.stamp_ns) == (LOST, None, 10**9)
    assert follower.update(result(9, ada(7, 6))).state is SEEN


def test_nobody_is_taken_for_them_for_being_in_the_right_place():
    assert states(result(0, ada()), result(1, person(2, 3)), result(3, person(2, 5))) == [
        SEEN,
        PREDICTED,
        LOST,
    ]


def test_a_blind_result_or_none_is_not_lost():
    blind = result(0, blind=True, frame="")
    assert states(result(5, ada()), blind, None, result(5.5)) == [SEEN, BLIND, BLIND, PREDICTED]


def test_a_track_whose_name_is_withheld_is_in_doubt():
    follower = Follower(name="Ada")
    follower.update(result(0, ada()))
    target = follower.update(result(0.1, person()))
    assert (target.state, target.person) == (IN_DOUBT, person())
    assert follower.update(result(0.2, ada())).state is SEEN


@pytest.mark.parametrize("other", [person(name="Bo"), replace(person(), identity=Identity.STRANGER)])
def test_a_track_that_has_become_somebody_else_is_dropped_for_good(other):
    after = result(0.1, other), result(0.2, person()), result(0.3)
    assert states(result(0, ada()), *after) == [SEEN, LOST, LOST, LOST]


def test_a_name_that_moves_to_the_next_track_is_followed_there():
    follower = Follower(name="Ada")
    states(result(0, ada(), person(2, 3)), result(0.5, person(), person(2, 3)), follower=follower)
    target = follower.update(result(1, person(name="Bo"), ada(2, 3)))
    assert (target.state, target.person.track.number) == (SEEN, 2)


def test_a_close_pass_is_in_doubt_until_the_camera_has_had_a_look():
    later = [result(tenths / 10, ada(), person(2, 3)) for tenths in (2, 6, 10, 11)]
    passing = result(0.1, ada(), person(2, 2.3))
    assert states(result(0, ada()), passing, *later) == [SEEN, *[IN_DOUBT] * 4, SEEN]


@pytest.mark.parametrize(("sensors", "degraded"), [(("laser",), ()), (("front",), ("identity",))])
def test_doubt_lasts_while_nothing_can_settle_it(sensors, degraded):
    later = [result(halves / 2, ada(sensors=sensors), degraded=degraded) for halves in range(1, 9)]
    assert set(states(result(0, ada(), person(2, 2.3)), *later)) == {IN_DOUBT}


def test_a_weakened_name_does_not_settle_a_doubt():
    passing, weakened = result(0, ada(), person(2, 2.3)), replace(ada(), confidence=0.82)
    later = result(0.6, weakened), result(1.2, weakened), result(1.8, ada())
    assert states(passing, *later) == [IN_DOUBT, IN_DOUBT, IN_DOUBT, SEEN]


def test_a_track_that_ends_in_doubt_is_not_predicted():
    assert states(result(0, ada(), person(2, 2.3)), result(0.1)) == [IN_DOUBT, LOST]


def test_a_track_that_is_seen_again_after_a_long_gap_is_in_doubt():
    coasting = result(0.2, ada(seen=False))
    assert states(result(0, ada()), coasting, result(0.4, ada())) == [SEEN, PREDICTED, SEEN]
    assert states(result(0, ada()), coasting, result(1.5, ada())) == [SEEN, PREDICTED, IN_DOUBT]


def test_a_name_that_jumps_across_the_room_is_in_doubt():
    assert states(result(0, ada()), result(0.1, ada(2, 7))) == [SEEN, IN_DOUBT]


def test_a_label_means_nothing_in_another_stream():
    follower, stranger = by_label(), person(label="stranger 1")
    elsewhere = result(0.1, stranger, stream_id="new")
    assert states(result(0, stranger), elsewhere, follower=follower) == [SEEN, LOST]
    assert (follower.has_expired, follower.find(elsewhere), follower.last_seen) == (True, None, None)


def test_a_track_with_another_label_is_somebody_else():
    first = result(0, person(label="stranger 1"))
    assert states(first, result(0.1, person(label="stranger 2")), follower=by_label()) == [SEEN, LOST]
    assert states(first, result(0.1, ada()), follower=by_label()) == [SEEN, IN_DOUBT]


@pytest.mark.parametrize("change", [{"stream_id": "new"}, {"frame": "laser"}, {"stamp_ns": 0}])
def test_a_name_outlasts_a_restart_but_the_track_and_the_position_do_not(change):
    follower = Follower(name="Ada")
    assert states(result(5, ada()), result(5.1, person(), **change), follower=follower) == [SEEN, LOST]
    assert follower.last_seen is None
    assert follower.update(result(5.2, ada(4, 30), **change)).state is SEEN


def test_a_position_from_before_a_jump_of_the_odometry_is_not_used():
    jump = {"faults": (ww.Fault("odometry_jump", ""),)}
    assert states(result(0, ada()), result(0.1, ada(x=50), **jump)) == [SEEN, SEEN]
    assert states(result(0, ada()), result(0.1, **jump)) == [SEEN, LOST]


def test_tracks_in_an_image_have_states_but_no_predictions():
    follower = Follower(name="Ada")
    target = follower.update(result(0, ada(x=None), person(2, None), frame="image"))
    assert (target.state, target.predict(0)) == (SEEN, None)
    assert follower.update(result(0.1, frame="image")).state is LOST


def test_a_swap_is_explained_in_the_same_way_when_its_result_is_given_again():
    follower, swapped = Follower(name="Ada"), result(0.1, person(1, 0, "Bo"))
    follower.update(result(0, person(1, 0, "Ada")))
    assert [follower.update(swapped).reason for _ in range(2)] == [
        "their track has passed to somebody else"
    ] * 2


PEOPLE = st.lists(
    st.builds(
        person, st.integers(1, 3), st.floats(0, 4), st.sampled_from([None, "Ada", "Bo"]), seen=st.booleans()
    ),
    unique_by=(lambda each: each.track.number, lambda each: each.name),
)


@given(st.lists(st.tuples(PEOPLE, st.booleans()), max_size=12))
def test_only_the_holder_of_the_name_is_ever_seen_and_a_repeated_result_changes_nothing(moments):
    once, twice = Follower(name="Ada"), Follower(name="Ada")
    for index, (people, blind) in enumerate(moments):
        now = result(0.4 * index, *people, blind=blind)
        target = once.update(now)
        assert (target.state is BLIND) == blind
        assert target.state is not SEEN or (target.person.name == "Ada" and target.person.track.seen)
        assert target.state is not PREDICTED or target.person is None or target.person.name == "Ada"
        assert twice.update(now) == twice.update(now) == target
