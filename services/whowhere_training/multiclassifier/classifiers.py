"""Fits and cross-validates the paper's five classifiers. What their folds share is computed once."""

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
    Classifier,
    DecisionTree,
    Indices,
    NearestNeighbour,
    QuadraticClassifier,
    centred,
    nearest,
)
from whowhere_services.detector.baselines.multiclassifier.transforms import Grey
from whowhere_training.multiclassifier.bayesian_network import BayesianNetworkLearner

# A leaf of a tree has at least this many cases. It is C4.5's default.
_MIN_LEAF_CASES = 2
# This is the confidence of the pruning, and C4.5's default. A lower value prunes more.
_CONFIDENCE = 0.25
# Naive Bayes adds this to each variance, in squared grey levels. It is the variance of rounding to a whole
# level, and keeps a pixel that never changes from deciding alone.
_MIN_VARIANCE = 1 / 12


class TrainingSet:
    """Holds the labelled images of one cue under one transform, which the paper calls a database.

    With `quick`, a decision tree tries only a random 27 of the 768 pixels at each split, which takes a
    twentieth of the time.
    """

    def __init__(self, images: Grey, present: Answers, quick: bool = False) -> None:
        self._images, self._present, self._quick = images, present, quick
        self._rows = images.reshape(len(images), -1)
        self._centred = centred(self._rows)

    def fit(self, classifier: str, train: Answers) -> Classifier:
        """Return the named classifier, fitted to the cases in the mask `train`."""
        if classifier == "BN":
            return self._network_learner.fit(train)
        if classifier == "K-NN":
            return NearestNeighbour(self._rows[train], self._present[train])
        if classifier == "C4.5":
            return self._tree(train)
        return {"NB": self._naive_bayes, "SVM": self._svm}[classifier](train)

    def held_out(self, classifier: str, folds: Indices) -> Iterator[tuple[Answers, Answers]]:
        """Yield each fold's mask, and its answers from the classifier that is fitted to the other folds."""
        for fold in np.unique(folds):
            test = folds == fold
            train, train_labels = ~test, self._present[~test]
            if train_labels.all() or not train_labels.any():
                yield test, np.full(test.sum(), train_labels[0])
            elif classifier == "K-NN":
                yield test, train_labels[nearest(self._gram[test][:, train], self._gram.diagonal()[train])]
            else:
                yield test, self.fit(classifier, train)(self._rows[test])

    def validated(self, classifier: str, folds: Indices) -> Answers:
        """Return the cross-validated answer for every case. `folds` holds each case's fold."""
        answers = np.empty_like(self._present)
        for test, found in self.held_out(classifier, folds):
            answers[test] = found
        return answers

    @cached_property
    def _gram(self) -> Pixels:
        return self._centred @ self._centred.T

    @cached_property
    def _network_learner(self) -> BayesianNetworkLearner:
        return BayesianNetworkLearner(self._images, self._present)

    def _naive_bayes(self, train: Answers) -> QuadraticClassifier:
        bayes = GaussianNB().fit(self._centred[train], self._present[train])
        mean, variance = bayes.theta_.astype(float), bayes.var_.astype(float) + _MIN_VARIANCE
        constant = np.log(bayes.class_prior_) - (mean**2 / variance + np.log(variance)).sum(axis=1) / 2
        squared, linear = -0.5 / variance, mean / variance
        return QuadraticClassifier(squared[1] - squared[0], linear[1] - linear[0], np.diff(constant))

    def _svm(self, train: Answers) -> QuadraticClassifier:
        """Fit a linear SVM. Its C is equal to C = 1 on grey levels that are scaled to a range of 1."""
        kernel = self._gram[train].compress(train, axis=1).astype(float)
        svm = SVC(kernel="precomputed", C=255.0**-2).fit(kernel, self._present[train])
        linear = svm.dual_coef_[0] @ self._centred[np.flatnonzero(train)[svm.support_]]
        return QuadraticClassifier(np.zeros_like(linear), linear, svm.intercept_)

    def _tree(self, train: Answers) -> DecisionTree:
        learner = DecisionTreeClassifier(
            criterion="entropy",
            min_samples_leaf=_MIN_LEAF_CASES,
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
        return DecisionTree(tree.feature.clip(0), tree.threshold.copy(), darker, brighter, share > 0.5)


def _pruned(left: Indices, right: Indices, cases: Pixels, errors: Pixels) -> Answers:
    """Return which nodes are leaves after C4.5's pessimistic pruning.

    A subtree becomes a leaf unless the upper confidence bound on its errors is lower than that of the leaf.
    """
    pessimistic_errors = cases * betaincinv(errors + 1, cases - errors, 1 - _CONFIDENCE)
    is_leaf = left < 0
    # Children come after their parents, so the reverse order goes from the bottom up.
    for node in np.flatnonzero(~is_leaf)[::-1]:
        below = pessimistic_errors[left[node]] + pessimistic_errors[right[node]]
        is_leaf[node], pessimistic_errors[node] = (
            pessimistic_errors[node] <= below,
            min(pessimistic_errors[node], below),
        )
    return is_leaf
