"""A face is chosen, weighed and aligned, and its evidence is added to that of the clothes."""

import numpy as np
import pytest

from support.faces import DESCRIPTOR, face, face_vector
from support.gallery import BLUE, GREEN, YELLOW, views
from whowhere import Box
from whowhere_services.identity.recognition import Recogniser
from whowhere_services.identity.recognition.faces.descriptor import FaceView
from whowhere_services.identity.recognition.faces.detection import _TEMPLATE, FoundFace, main_face, own_face
from whowhere_services.identity.recognition.faces.scorer import FaceScorer

CONFIG = DESCRIPTOR.config
ANN, BOB, CY = range(3)


def found(x, y, width, nose_shift=0, score=0.95):
    landmarks = (_TEMPLATE + np.array([0, 0, nose_shift, 0, 0]) - (56 + 60j)) * width / 80 + complex(x, y)
    return FoundFace(Box(x - width / 2, y - width / 2, x + width / 2, y + width / 2), landmarks, score)


def test_a_face_counts_less_if_it_is_small_turned_or_doubtful():
    def weight(*args, **options):
        return found(50, 50, *args, **options).weight(CONFIG)

    assert weight(100) == weight(40) == 1
    assert 1 > weight(24) > weight(14) > weight(8) == 0
    assert 1 > weight(100, 12) == pytest.approx(weight(100, -12), abs=0.02)
    assert weight(100, 12) > weight(100, 20) > weight(100, 30) == 0
    assert 1 > weight(100, score=0.85) > weight(100, score=0.7) == 0


@pytest.mark.parametrize("gain", [0.5, 1, 5 * np.exp(0.4j)])
def test_aligning_puts_each_landmark_on_the_template(gain):
    landmarks = (_TEMPLATE - 56 - 56j) * gain + 400 + 400j
    rows, columns = np.mgrid[:800, :800]
    picture = np.zeros((800, 800, 3), "u1")
    picture[abs(columns + 1j * rows - landmarks[0]) < 6 * abs(gain)] = 255
    spot = FoundFace(Box(0, 0, 1, 1), landmarks, 1).aligned(picture)[..., 0].astype(float)
    centre = ((columns + 1j * rows)[:112, :112] * spot).sum() / spot.sum()
    assert abs(centre - _TEMPLATE[0]) < 0.5


@pytest.mark.parametrize(
    ("faces", "main"),
    [
        ([(40, 40, 30)], 0),
        ([(20, 100, 40), (150, 100, 70)], 1),
        ([(100, 100, 70), (190, 100, 90)], 0),
        ([(50, 100, 70), (150, 100, 75)], None),
        ([(40, 100, 30), (100, 100, 30), (160, 100, 30)], None),
    ],
)
def test_a_portraits_main_face_is_a_close_up_or_much_the_largest(faces, main):
    faces = [found(*each) for each in faces]
    assert main_face(faces, 200, 200, CONFIG) is (None if main is None else faces[main])


@pytest.mark.parametrize(
    ("centres", "own"),
    [([(50, 25)], 0), ([(92, 25)], None), ([(55, 70), (48, 22)], 1), ([(35, 25), (66, 25)], None)],
)
def test_a_neighbours_face_is_not_taken_for_a_bodys_own(centres, own):
    faces = [found(*each, 28) for each in centres]
    assert own_face(faces, 100, CONFIG) is (None if own is None else faces[own])


def test_a_name_needs_a_lead_and_more_in_a_large_gallery():
    def name(people, similarities):
        scorer = FaceScorer({str(number): [face(number)] for number in range(people)}, CONFIG)
        return scorer.score(FaceView(face_vector(similarities), 1), 5).face.name

    assert [name(1, {0: each}) for each in (0.37, 0.42)] == [None, "0"]
    assert [name(120, {0: each}) for each in (0.42, 0.46)] == [None, "0"]
    assert [name(3, {0: 0.6, 1: each}) for each in (0.58, 0.5)] == [None, "0"]


def test_a_portrait_of_somebody_else_is_left_out_only_against_a_majority():
    same, other = face_vector({ANN: 0.8}), face_vector({BOB: 1})
    assert DESCRIPTOR.are_unlike_the_others([same, other, same]) == [False, True, False]
    assert DESCRIPTOR.are_unlike_the_others([same, other]) == [False, False]
    assert DESCRIPTOR.are_unlike_the_others([same]) == [False]


@pytest.fixture
def recogniser(monkeypatch):
    """Return a recogniser that sees the face in its attribute `shown`. The paper's clothes need no model."""
    recogniser = Recogniser("esom")
    recogniser.looks = 0

    def describe_head(picture):
        recogniser.looks += 1
        return recogniser.shown

    monkeypatch.setattr(recogniser.faces, "load", lambda: None)
    monkeypatch.setattr(recogniser.faces, "describe_head", describe_head)
    return recogniser


@pytest.fixture(scope="module")
def clothes():
    recogniser = Recogniser("esom")
    return {top: recogniser.learn(recogniser.describe(views(top)), [])[0] for top in (GREEN, BLUE)}


def answer(recogniser, people, top, similarities=None, weight=1.0):
    recogniser.shown = None if similarities is None else FaceView(face_vector(similarities), weight)
    return recogniser.matcher(people).identify(views(top, 1, 50), face_crops=[0])[0]


@pytest.mark.parametrize(
    ("top", "similarities", "weight", "name"),
    [
        pytest.param(GREEN, None, 1, "ann", id="no face is seen"),
        pytest.param(GREEN, {ANN: 0.6}, 1, "ann", id="both agree"),
        pytest.param(YELLOW, {ANN: 0.45}, 1, "ann", id="new clothes"),
        pytest.param(YELLOW, {CY: 0.5}, 0.4, "cy", id="only a face is enrolled"),
        pytest.param(YELLOW, {CY: 0.4}, 1, None, id="a face that is just too unlike"),
        pytest.param(GREEN, {ANN: 0.1}, 1, None, id="a stranger in her clothes"),
        pytest.param(GREEN, {ANN: 0.2}, 0.2, "ann", id="a poor face does not overrule the clothes"),
        pytest.param(GREEN, {CY: 0.45, ANN: 0.3}, 1, "cy", id="a colleague in her clothes"),
        pytest.param(BLUE, {ANN: 0.1}, 1, "bob", id="he has no face to compare"),
        pytest.param(BLUE, {ANN: 0.45}, 1, "ann", id="she wears his clothes"),
        pytest.param(BLUE, {ANN: 0.45}, 0.4, None, id="a poor face contradicts the clothes"),
    ],
)
def test_face_and_clothes_decide_together(recogniser, clothes, top, similarities, weight, name):
    people = {"ann": [clothes[GREEN], face(ANN)], "bob": [clothes[BLUE]], "cy": [face(CY)]}
    said = answer(recogniser, people, top, similarities, weight)
    assert said.name == name
    assert name is None or (said.candidates[0].name, said.candidates[0].score > 0.5) == (name, True)


def test_a_face_too_weak_for_a_name_tells_apart_two_people_in_one_uniform(recogniser, clothes):
    people = {"ann": [clothes[GREEN], face(ANN)], "bob": [clothes[GREEN], face(BOB)]}
    assert answer(recogniser, people, GREEN).name is None
    said = answer(recogniser, people, GREEN, {BOB: 0.38, ANN: 0.28})
    assert (said.name, said.face.name) == ("bob", None)


def test_the_answer_keeps_the_two_kinds_of_evidence_apart(recogniser, clothes):
    people = {"ann": [clothes[GREEN], face(ANN)], "bob": [clothes[BLUE]], "cy": [face(CY)]}
    before, after = (
        {each.name: each for each in answer(recogniser, people, GREEN, seen, 0.5).candidates}
        for seen in (None, {ANN: 0.42})
    )
    assert [(each.has_clothes, each.has_face) for _, each in sorted(after.items())] == [
        (True, True),
        (True, False),
        (False, True),
    ]
    assert {name: each.log_ratio for name, each in before.items()} == {
        name: each.clothes_log_ratio for name, each in after.items()
    }
    assert {name: each.face_log_ratio for name, each in after.items()} == pytest.approx(
        {"ann": 2.5, "bob": 0, "cy": -3}, abs=1e-3
    )


def test_faces_are_looked_for_only_where_asked_and_only_once_one_is_enrolled(recogniser, clothes):
    recogniser.shown = FaceView(face_vector({ANN: 0.6}), 1)
    recogniser.matcher({"ann": [clothes[GREEN]]}).identify(views(GREEN, 3), face_crops=[0, 1, 2])
    assert recogniser.looks == 0
    answers = recogniser.matcher({"ann": [face(ANN)]}).identify(views(GREEN, 3), face_crops=[1])
    assert ([each.name for each in answers], recogniser.looks) == ([None, "ann", None], 1)
