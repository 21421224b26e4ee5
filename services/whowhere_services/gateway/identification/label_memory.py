"""Remembers what the person behind each label looks like. This is personal data, and is never stored."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from whowhere_services.common.vectors import unit
from whowhere_services.gateway.identification.appearance import Embedding
from whowhere_services.gateway.identification.config import LabelMemoryConfig
from whowhere_services.gateway.identification.person_evidence import PersonEvidence

Rows = NDArray[np.float32]
"""Vectors of shape (rows, dimensions)."""


@dataclass
class LabelledPerson:
    """What a stream knows of the person behind one label."""

    label: str
    only_track: int | None
    """The track on which the label was made, or None once another track has had it."""
    first_seen_ns: int
    last_seen_ns: int
    last_crop_ns: int
    views: list[Embedding] = field(default_factory=list, repr=False)
    """A sample of the embeddings of their clear crops."""
    name: str | None = None
    """The name that they were last given."""
    is_named_by_face: bool = False
    """Whether their face supported that name. Their label then carries it, so they are kept when absent."""
    was_stranger: bool = False
    """Whether they have been reported as a stranger, so that stored events may have their label."""
    evidence: PersonEvidence = field(default_factory=PersonEvidence, repr=False)
    """What their crops have said about who they are, on all of their tracks."""


class SiteMetric:
    """Compares embeddings by what tells this stream's people apart, and not by what they all share.

    Embeddings are centred on the average person of the site, and whitened by the covariance of one person's
    views (within-class covariance normalisation). That removes much of the room, the light and the pose.
    """

    def __init__(self, people: list[Rows], config: LabelMemoryConfig) -> None:
        """`people` has the views of each person."""
        means = np.array([views.mean(axis=0) for views in people])
        deviations = np.concatenate([views - mean for views, mean in zip(people, means, strict=True)])
        dimensions = means.shape[1]
        # The zero vector counts as one more person, so that somebody who is alone is not their own centre.
        self._centre = means.sum(axis=0) / np.float32(len(means) + 1)
        covariance = deviations.T @ deviations / (len(deviations) + config.half_weight_views)
        covariance += np.eye(dimensions, dtype=np.float32) / dimensions
        self._whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(np.float32)

    def transform(self, rows: Rows) -> Rows:
        """Return unit vectors whose dot products are the similarities."""
        return unit((rows - self._centre) @ self._whitening)


class LabelMemory:
    """Makes labels, such as "person 3", keeps each person's views, and compares crops with those."""

    def __init__(self, config: LabelMemoryConfig) -> None:
        self._config = config
        self._people: dict[str, LabelledPerson] = {}
        self._label_count = 0
        self._metric: SiteMetric | None = None
        self._views_since_fit = 0
        self._usual_similarity, self._matches = config.usual_similarity, config.prior_matches
        self._templates: dict[str, Rows] = {}
        """For each label, the mean of the views and then the views, all transformed by the metric."""

    def __iter__(self) -> Iterator[LabelledPerson]:
        return iter(self._people.values())

    def __getitem__(self, label: str) -> LabelledPerson:
        return self._people[label]

    @property
    def site_offset(self) -> float:
        """How much the thresholds rise where people match their own views well, or fall where they do not."""
        return self._config.site_adaptation * (self._usual_similarity - self._config.usual_similarity)

    def knows_well(self, label: str) -> bool:
        """Say whether a person has enough views to be recognised from another side."""
        return len(self._people[label].views) >= self._config.enough_views

    def note_match(self, label: str, similarity: float | None) -> None:
        """Note how similar a crop was to the person whom it surely shows."""
        if similarity is not None and self.knows_well(label):
            self._matches = min(self._matches + 1, self._config.most_matches)
            self._usual_similarity += (similarity - self._usual_similarity) / self._matches

    def add_person(self, track: int, stamp_ns: int) -> str:
        """Remember a new person, and return their label, which the stream has never used."""
        self._label_count += 1
        label = f"person {self._label_count}"
        self._people[label] = LabelledPerson(label, track, stamp_ns, stamp_ns, stamp_ns)
        self._metric = None
        return label

    def add_view(self, label: str, track: int | None, stamp_ns: int, embedding: Embedding | None) -> None:
        """Note a person's clear crop. If their views are too many, the older of the closest two goes."""
        person = self._people[label]
        person.last_crop_ns = person.last_seen_ns = stamp_ns
        if track != person.only_track:
            person.only_track = None
        if embedding is None:
            return
        person.views.append(embedding)
        if len(person.views) > self._config.most_views:
            rows = np.array(person.views)
            # Adding 2 makes every similarity larger than the zeros outside the upper triangle.
            del person.views[int(np.triu(rows @ rows.T + 2, 1).max(axis=1).argmax())]
        self._templates.pop(label, None)
        self._views_since_fit += 1
        if self._views_since_fit >= self._config.refit_views:
            self._metric = None

    def copy_into(self, label: str, same: LabelledPerson) -> None:
        """Add all that is known of somebody who has turned out to be the person with this label."""
        for view in same.views:
            self.add_view(label, same.only_track, same.last_crop_ns, view)
        person = self._people[label]
        person.name, person.was_stranger = same.name or person.name, same.was_stranger or person.was_stranger
        person.is_named_by_face |= same.is_named_by_face
        person.evidence += same.evidence

    def forget(self, label: str) -> None:
        """Forget one person, also in the metric. Their label is never given again."""
        del self._people[label]
        self._metric = None
        self._templates.clear()

    def similarities(self, embedding: Embedding) -> dict[str, float]:
        """Return a crop's similarity to each person who has views."""
        if not (metric := self._fitted_metric()):
            return {}
        return self._compare(metric, metric.transform(embedding[None])[0])

    def similarities_to(self, label: str) -> dict[str, float]:
        """Return the similarity of the mean of one person's views to each person who has views."""
        if not self._people[label].views or not (metric := self._fitted_metric()):
            return {}
        return self._compare(metric, self._template(metric, label)[0])

    def _compare(self, metric: SiteMetric, direction: Embedding) -> dict[str, float]:
        share, found = self._config.nearest_view_share, {}
        for label, person in self._people.items():
            if person.views:
                cosines = self._template(metric, label) @ direction
                found[label] = float((1 - share) * cosines[0] + share * cosines[1:].max())
        return found

    def _template(self, metric: SiteMetric, label: str) -> Rows:
        if label not in self._templates:
            views = metric.transform(np.array(self._people[label].views))
            self._templates[label] = np.vstack([unit(views.mean(axis=0)), views])
        return self._templates[label]

    def _fitted_metric(self) -> SiteMetric | None:
        if self._metric is None:
            latest = sorted((each for each in self if each.views), key=lambda each: -each.last_seen_ns)
            if people := [np.array(each.views) for each in latest[: self._config.metric_people]]:
                self._metric, self._views_since_fit = SiteMetric(people, self._config), 0
                self._templates.clear()
        return self._metric
