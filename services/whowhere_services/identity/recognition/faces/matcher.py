"""Names portraits by the face, and adds the evidence of a face to that of the clothes in a crop."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from whowhere.errors import UnavailableError
from whowhere.images import Rgb
from whowhere.results import Candidate, Identification
from whowhere_services.identity.recognition import stranger_rule
from whowhere_services.identity.recognition.config import RecognitionConfig
from whowhere_services.identity.recognition.descriptor import People
from whowhere_services.identity.recognition.faces.descriptor import (
    FACE_DESCRIPTOR,
    FaceDescriptor,
    FaceView,
    NoFaceError,
)
from whowhere_services.identity.recognition.faces.scorer import FaceEvidence, FaceScorer
from whowhere_services.identity.recognition.matcher import Matcher


class PersonMatcher:
    """Names people by their clothes, their faces or both. Its people never change, and threads may share it.

    While nobody has a face enrolled, no face network is loaded or run.
    """

    def __init__(
        self, clothes: Matcher, faces: FaceDescriptor, people: People, config: RecognitionConfig
    ) -> None:
        self._clothes, self._faces, self._config = clothes, faces, config
        self._scorer, self._people_count = FaceScorer(people, config.faces), len(people)
        self.with_face = self._scorer.indices.keys()
        self._face_only = dict.fromkeys(
            name
            for name in self.with_face
            if all(each.descriptor == FACE_DESCRIPTOR for each in people[name])
        ).keys()
        # This loads the networks now, so that no robot's call has to wait for that.
        self.face_problem()

    def face_problem(self) -> str:
        """Return why the enrolled faces cannot be used, or an empty text."""
        try:
            if self.with_face:
                self._faces.load()
        except UnavailableError as error:
            return f"faces are not used, since {error}"
        return ""

    def identify(
        self,
        crops: Iterable[Rgb],
        expected: Iterable[str] = (),
        with_signatures: bool = False,
        face_crops: Sequence[int] = (),
        heads: Iterable[Rgb] = (),
    ) -> list[Identification]:
        """Return an answer for each crop, as `Matcher.identify` does.

        A face is looked for in the crops whose indices are in `face_crops`, or else in their `heads`.
        """
        expected = list(expected)
        if not (face_crops and self.with_face) or self.face_problem():
            answers = self._clothes.identify(crops, expected, with_signatures)
            return [self._by_clothes(answer, expected) for answer in answers]
        views = dict(zip(face_crops, map(self._faces.describe_head, heads), strict=False))
        answers = []
        for index, crop in enumerate(crops):
            if index in face_crops and index not in views:
                views[index] = self._faces.describe_head(crop)
            answers.append(self._identify(crop, views.get(index), expected, with_signatures))
        return answers

    def identify_portraits(
        self, portraits: Iterable[Rgb], expected: Sequence[str] = ()
    ) -> list[Identification]:
        """Return an answer for each portrait. Raise UnavailableError if the face models are missing."""
        return [self._identify_portrait(portrait, expected) for portrait in portraits]

    def _identify_portrait(self, portrait: Rgb, expected: Sequence[str]) -> Identification:
        if not self.with_face:
            return Identification(None, (), refusal="nobody in the gallery has a face enrolled")
        try:
            evidence = self._scorer.score(self._faces.describe_portrait(portrait), self._config.candidates)
        except NoFaceError as error:
            return Identification(None, (), refusal=str(error))
        candidates = []
        for name in dict.fromkeys([*evidence.best, *expected]):
            log_ratio = evidence.log_ratio_of(name)
            candidates.append(self._candidate(name, evidence.score_of(name), log_ratio, face=log_ratio))
        return _answer(evidence.face.name, candidates, evidence, Identification(None, ()))

    def _identify(
        self, crop: Rgb, view: FaceView | None, expected: list[str], with_signatures: bool
    ) -> Identification:
        evidence = view and self._scorer.score(view, self._config.candidates)
        wanted = [*expected, *evidence.best] if evidence else expected
        answer = self._by_clothes(self._clothes.identify([crop], wanted, with_signatures)[0], wanted)
        return self._with_face(answer, evidence, expected) if evidence else answer

    def _candidate(
        self, name: str, score: float, total: float, clothes: float = 0, face: float = 0
    ) -> Candidate:
        has_clothes, has_face = name not in self._face_only, name in self.with_face
        return Candidate(name, score, total, clothes, face, has_clothes, has_face)

    def _by_clothes(self, answer: Identification, expected: list[str]) -> Identification:
        """Complete the clothes' answer with the people who have only a face, about whom it says nothing."""
        candidates = [
            self._candidate(each.name, each.score, each.log_ratio, each.log_ratio)
            for each in answer.candidates
        ]
        room = max(self._config.candidates - len(candidates), 0)
        others = [*islice(self._face_only, room), *(name for name in expected if name in self._face_only)]
        candidates += [self._candidate(name, 0, 0) for name in dict.fromkeys(others)]
        return replace(answer, candidates=tuple(candidates))

    def _with_face(
        self, clothes: Identification, evidence: FaceEvidence, expected: list[str]
    ) -> Identification:
        """Add the face's evidence to that of the clothes, as independent observations, and decide again."""
        listed = clothes.candidates
        totals = [self._total(each, evidence) for each in listed]
        # The rule counts the people, so those who are not listed are there too, as poor matches.
        padded = np.pad(np.array(totals, np.float32), (0, self._people_count - len(listed)), "minimum")
        padded[len(listed) :] -= self._config.stranger_rule.max_log_ratio
        together = stranger_rule.decide_on_log_ratios(padded, self._config.stranger_rule)
        by_sum = listed[int(np.argmax(totals))] if together.is_known else None
        name = self._decide(clothes.name, evidence, by_sum)

        candidates = []
        for each, score, total in zip(listed, together.scores.tolist(), totals, strict=False):
            if each.name == name:
                # One cue may have given the name by itself.
                score = max(score, each.score, evidence.score_of(name))
            face = evidence.log_ratio_of(each.name)
            candidates.append(replace(each, score=score, log_ratio=total, face_log_ratio=face))
        candidates.sort(key=lambda each: (each.name != name, -each.score))
        kept = {*(each.name for each in candidates[: self._config.candidates]), *expected, evidence.face.name}
        return _answer(name, [each for each in candidates if each.name in kept], evidence, clothes)

    def _total(self, candidate: Candidate, evidence: FaceEvidence) -> float:
        clothes, face = candidate.clothes_log_ratio, evidence.face
        if candidate.has_face and candidate.has_clothes:
            changed = self._config.faces.changed_clothes_probability
            clothes = math.log(changed + (1 - changed) * math.exp(clothes))
        # Clothes can be copied, so they do not speak for somebody against a clear face.
        if evidence.rules_out(candidate.name) or (face.is_clear and face.name not in (None, candidate.name)):
            clothes = min(clothes, 0)
        return clothes + evidence.log_ratio_of(candidate.name)

    def _decide(self, by_clothes: str | None, evidence: FaceEvidence, by_sum: Candidate | None) -> str | None:
        """Return the name, from those that the clothes, the face and the sum of their evidence give."""
        if by_face := evidence.face.name:
            return by_face if evidence.face.is_clear or by_clothes in (None, by_face) else None
        if by_clothes and by_clothes not in self.with_face:
            return by_clothes
        # Each cue alone has had its say, so the sum decides only where both have something to add.
        return by_sum.name if by_sum and by_sum.has_face and by_sum.clothes_log_ratio > 0 else None


def _answer(
    name: str | None, candidates: list[Candidate], evidence: FaceEvidence, clothes: Identification
) -> Identification:
    face = replace(
        evidence.face, others_log_ratio=evidence.best_of_the_rest(each.name for each in candidates)
    )
    return replace(clothes, name=name, candidates=tuple(candidates), face=face)
