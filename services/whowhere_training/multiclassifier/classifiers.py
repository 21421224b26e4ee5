"""The paper's five classifiers. What their folds have in common is computed once."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import betaincinv
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from whowhere.images import Pixels
from whowhere_services.detector.baselines.multiclassifier.classifiers import (
    Answers,
    Indices,
    Neighbours,
    Rule,
    Splits,
    Weights,
    centred,
    nearest,
)
from whowhere_services.detector.baselines.multiclassifier.transforms import Grey
from whowhere_training.multiclassifier.bayesian_network import NetworkLearner

# C4.5's defaults.
_LEAST_IN_LEAF, _CONFIDENCE = 2, 0.25
# Of rounding to a grey level. It keeps a pixel that never changes from deciding alone.
_LEAST_VARIANCE = 1 / 12


class Database:
    """One transform of one cue's pictures, with the truth. `train` is a mask over the cases.

    With `quick`, a tree weighs a random 27 of the 768 pixels at each split, for a twentieth of the time.
    """

    def __init__(self, pictures: Grey, present: Answers, quick: bool = False) -> None:
        self._pictures, self._present, self._quick = pictures, present, quick
        self._rows = pictures.reshape(len(pictures), -1)
        self._centred = centred(self._rows)

    def fit(self, classifier: str, train: Answers) -> Rule:
        if classifier == "BN":
            return self._network.fit(train)
        if classifier == "K-NN":
            return Neighbours(self._rows[train], self._present[train])
        if classifier == "C4.5":
            return self._tree(train)
        return {"NB": self._bayes, "SVM": self._svm}[classifier](train)

    def held_out(self, classifier: str, folds: Indices) -> Iterator[tuple[Answers, Answers]]:
        """Each fold's mask, and its answers from the classifier fitted to the other folds."""
        for fold in np.unique(folds):
            test = folds == fold
            train, taught = ~test, self._present[~test]
            if taught.all() or not taught.any():
                yield test, np.full(test.sum(), taught[0])
            elif classifier == "K-NN":
                yield test, taught[nearest(self._gram[test][:, train], self._gram.diagonal()[train])]
            else:
                yield test, self.fit(classifier, train)(self._rows[test])

    def validated(self, classifier: str, folds: Indices) -> Answers:
        answers = np.empty_like(self._present)
        for test, found in self.held_out(classifier, folds):
            answers[test] = found
        return answers

    @cached_property
    def _gram(self) -> Pixels:
        return self._centred @ self._centred.T

    @cached_property
    def _network(self) -> NetworkLearner:
        return NetworkLearner(self._pictures, self._present)

    def _bayes(self, train: Answers) -> Weights:
        bayes = GaussianNB().fit(self._centred[train], self._present[train])
        mean, variance = bayes.theta_.astype(float), bayes.var_.astype(float) + _LEAST_VARIANCE
        constant = np.log(bayes.class_prior_) - (mean**2 / variance + np.log(variance)).sum(axis=1) / 2
        squared, linear = -0.5 / variance, mean / variance
        return Weights(squared[1] - squared[0], linear[1] - linear[0], np.diff(constant))

    def _svm(self, train: Answers) -> Weights:
        """Linear, with C = 1 on levels scaled to a range of 1."""
        kernel = self._gram[train].compress(train, axis=1).astype(float)
        svm = SVC(kernel="precomputed", C=255.0**-2).fit(kernel, self._present[train])
        linear = svm.dual_coef_[0] @ self._centred[np.flatnonzero(train)[svm.support_]]
        return Weights(np.zeros_like(linear), linear, svm.intercept_)

    def _tree(self, train: Answers) -> Splits:
        learner = DecisionTreeClassifier(
            criterion="entropy",
            min_samples_leaf=_LEAST_IN_LEAF,
            max_features="sqrt" if self._quick else None,
            random_state=0,
        )
        tree = learner.fit(
            self._rows[train].astype(np.float32), self._present[train], check_input=False
        ).tree_
        cases, share, nodes = tree.n_node_samples, tree.value[:, 0, 1], np.arange(tree.node_count)
        errors = np.rint(cases * np.minimum(share, 1 - share))
        is_leaf = _pruned(tree.children_left, tree.children_right, cases, errors)
        darker, brighter = (
            np.where(is_leaf, nodes, side) for side in (tree.children_left, tree.children_right)
        )
        return Splits(tree.feature.clip(0), tree.threshold.copy(), darker, brighter, share > 0.5)


def _pruned(left: Indices, right: Indices, cases: Pixels, errors: Pixels) -> Answers:
    """C4.5's pruning: a subtree becomes a leaf unless its pessimistic count of errors is lower."""
    feared = cases * betaincinv(errors + 1, cases - errors, 1 - _CONFIDENCE)
    is_leaf = left < 0
    # Children come after their parents.
    for node in np.flatnonzero(~is_leaf)[::-1]:
        below = feared[left[node]] + feared[right[node]]
        is_leaf[node], feared[node] = feared[node] <= below, min(feared[node], below)
    return is_leaf
