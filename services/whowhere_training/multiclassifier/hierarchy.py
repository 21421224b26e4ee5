"""Builds the hierarchy of the paper's section 5.3, in which each classifier corrects the one above it.

Each node reads a cue that the nodes above it have not used. A case is a sample's index.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from whowhere_services.detector.baselines.multiclassifier.classifiers import Answers, Indices
from whowhere_services.detector.baselines.multiclassifier.model import Choice, Node
from whowhere_services.detector.baselines.multiclassifier.transforms import Grey
from whowhere_training.multiclassifier.classifiers import TrainingSet

Images = Mapping[str, Mapping[str, Grey]]
"""Holds the images of all the samples, shape (samples, height, width), by cue and then by transform."""

# The fastest classifiers are tried first. A validation stops once it has as many errors as the best so far,
# so an early good result shortens the slow ones.
_BY_COST = ("K-NN", "BN", "NB", "SVM", "C4.5")
# A node is added only where at least this many cases reach it.
_MIN_CASES = 10


def random_folds(present: Answers, count: int) -> Indices:
    """Return each case's fold. Each class is spread evenly over the folds, however few cases it has."""
    folds = np.empty(len(present), np.intp)
    # The cases are shuffled within each class, and then dealt to the folds in turn.
    order = np.lexsort([np.random.default_rng(0).random(len(present)), present])
    folds[order] = np.arange(len(present)) % count
    return folds


class CrossValidated(NamedTuple):
    """Holds a choice, and its cross-validated answer for each case."""

    choice: Choice
    answers: Answers


@dataclass(frozen=True)
class Branch:
    """Is a node during training, with the cases that reach it and its cross-validated answers for them."""

    choice: Choice
    cases: Indices
    answers: Answers
    errors: int
    below: Mapping[bool, Branch]

    def errors_by_layer(self, present: Answers) -> list[int]:
        """Return the errors of the tree with only its first layer, with its first two, and so on."""
        answers, errors, layer = np.copy(present), [], [self]
        while layer:
            for branch in layer:
                answers[branch.cases] = branch.answers
            errors.append(int((answers != present).sum()))
            layer = [child for branch in layer for child in branch.below.values()]
        return errors

    def branches(self) -> Iterator[Branch]:
        """Yield this node, and then all the nodes below it."""
        yield self
        for child in self.below.values():
            yield from child.branches()


@dataclass(frozen=True)
class HierarchyBuilder:
    """Selects and fits the nodes, by cross-validation in `folds` folds.

    A method that takes `cases` looks at no other cases, so the rest can serve as a test set.
    """

    images: Images
    present: Answers
    folds: int

    def validations(self, cue: str, transform: str) -> list[CrossValidated]:
        """Cross-validate every classifier on one cue and transform, for one row of the paper's tables."""
        training_set = TrainingSet(self.images[cue][transform], self.present)
        folds = random_folds(self.present, self.folds)
        return [
            CrossValidated(Choice(cue, transform, name), training_set.validated(name, folds))
            for name in _BY_COST
        ]

    def best(self, cues: Collection[str], cases: Indices, to_beat: float = math.inf) -> CrossValidated | None:
        """Return the choice with the fewest errors on these cases, if they are fewer than `to_beat`."""
        truth = self.present[cases]
        folds, best, fewest = random_folds(truth, self.folds), None, to_beat
        for cue, transform in ((own, name) for own in cues for name in self.images[own]):
            training_set = TrainingSet(self.images[cue][transform][cases], truth, quick=True)
            for classifier in _BY_COST:
                errors, held_out = 0, training_set.held_out(classifier, folds)
                while errors < fewest and (fold := next(held_out, None)):
                    test, found = fold
                    errors += int((found != truth[test]).sum())
                if errors < fewest:
                    best, fewest = Choice(cue, transform, classifier), errors
        if best is None:
            return None
        # The choice is validated again, because the search used the quick decision tree, and the model does
        # not.
        answers = self._training_set(best, cases).validated(best.classifier, folds)
        return CrossValidated(best, answers) if (answers != truth).sum() < to_beat else None

    def grow(self, node: CrossValidated, cases: Indices, cues: Collection[str]) -> Branch:
        """Return the subtree under a node.

        For each of the node's answers, the best choice among the other cues is added, if it lowers the
        errors.
        """
        choice, answers = node
        others, below = [cue for cue in cues if cue != choice.cue], {}
        for answer in (False, True):
            sent = cases[answers == answer]
            errors = int((self.present[sent] != answer).sum())
            if (
                len(sent) >= _MIN_CASES
                and 0 < errors < len(sent)
                and (child := self.best(others, sent, errors))
            ):
                below[answer] = self.grow(child, sent, others)
        return Branch(choice, cases, answers, int((answers != self.present[cases]).sum()), below)

    def fit(self, branch: Branch) -> Node:
        """Fit each node of the tree to all the cases that reach it."""
        classifier = self._training_set(branch.choice, branch.cases).fit(
            branch.choice.classifier, np.ones(len(branch.cases), bool)
        )
        return Node(
            branch.choice, classifier, {answer: self.fit(child) for answer, child in branch.below.items()}
        )

    def answers(self, node: Node, cases: Indices) -> Answers:
        """Return the fitted tree's final answer for each of these cases."""
        answers = node.classifier(
            self.images[node.choice.cue][node.choice.transform][cases].reshape(len(cases), -1)
        )
        final = answers.copy()
        for answer, child in node.below.items():
            if (sent := answers == answer).any():
                final[sent] = self.answers(child, cases[sent])
        return final

    def ranked(self, roots: Collection[Branch]) -> list[Branch]:
        """Sort the trees by their errors, and equal ones by their number of nodes."""
        return sorted(
            roots, key=lambda root: (root.errors_by_layer(self.present)[-1], len(list(root.branches())))
        )

    def _training_set(self, choice: Choice, cases: Indices) -> TrainingSet:
        return TrainingSet(self.images[choice.cue][choice.transform][cases], self.present[cases])
