"""Runs the whole experiment: the paper's validations, its hierarchy, and estimates on unseen samples."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import sklearn
from joblib import Parallel, delayed
from sklearn.model_selection import GroupKFold
from sklearn.svm import SVC

from whowhere.images import Pixels
from whowhere_services.detector.baselines.multiclassifier.classifiers import Answers, Indices
from whowhere_services.detector.baselines.multiclassifier.model import Choice, Multiclassifier
from whowhere_training.multiclassifier.hierarchy import Branch, HierarchyBuilder, Images, random_folds
from whowhere_training.multiclassifier.samples import Samples

# The paper validates in this many folds.
PAPER_FOLDS = 10
# The nested cross-validation has this many outer folds. They are few, because each repeats the whole
# selection.
OUTER_FOLDS = 5
# Inside each outer fold, the selection validates in this many folds.
INNER_FOLDS = 3
# These are the names of the method and of the random split in the report.
OURS = "multiclassifier"
RANDOM = "random folds"
# This is the C of the HOG baseline's SVM. It was the best of 0.01, 0.1 and 1 on the simulator. Dalal and
# Triggs's 0.01 underfits so few samples.
_HOG_C = 0.1

Result = TypeVar("Result")
Progress = Callable[[Iterable[Any], str, int], Iterable[Any]]


class ConfusionMatrix(NamedTuple):
    """Counts the true and false positives and negatives. "Present" is the positive class."""

    tp: int
    fp: int
    tn: int
    fn: int

    @classmethod
    def of(cls, answers: Answers, present: Answers) -> "ConfusionMatrix":
        tn, fn, fp, tp = np.bincount(2 * answers + present, minlength=4).tolist()
        return cls(tp, fp, tn, fn)

    def metrics(self) -> dict[str, float | None]:
        """Return the scores, from 0 to 1. Precision is None if no answer was "present"."""
        recall = self.tp / (self.tp + self.fn)
        return {
            "accuracy": (self.tp + self.tn) / sum(self),
            "balanced": (recall + self.tn / (self.tn + self.fp)) / 2,
            "precision": self.tp / (self.tp + self.fp) if self.tp + self.fp else None,
            "recall": recall,
        }


@dataclass(frozen=True)
class Study:
    """Holds the trained model, and everything that the report shows."""

    model: Multiclassifier
    present: Answers
    accuracies: Mapping[Choice, float]
    """This is each choice's accuracy, from 0 to 1, in the paper's ten-fold validation."""
    roots: Sequence[Branch]
    """There is a tree for each cue, best first."""
    estimates: Mapping[str, Mapping[str, ConfusionMatrix]]
    """These are the results on unseen samples, by the way of splitting and then by the method."""


def held_out_folds(samples: Samples) -> dict[str, Indices]:
    """Return each sample's outer fold, for each way of splitting: at random, and by recording.

    A single recording is cut into consecutive parts, which keeps most near-duplicate images in one fold.
    """
    count, recordings = len(samples.present), len(set(samples.recordings))
    folds, name = np.arange(count) * OUTER_FOLDS // count, "stretches of one recording"
    if recordings > 1:
        name, splitter = "by recording", GroupKFold(min(recordings, OUTER_FOLDS))
        for fold, (_, test) in enumerate(splitter.split(samples.recordings, groups=samples.recordings)):
            folds[test] = fold
    return {RANDOM: random_folds(samples.present, OUTER_FOLDS), name: folds}


def unseen_answers(images: Images, present: Answers, test: Answers) -> Answers:
    """Return the answers for the mask `test`, from a hierarchy selected and fitted on the other samples."""
    builder, train = HierarchyBuilder(images, present, INNER_FOLDS), np.flatnonzero(~test)
    best_by_cue = filter(None, (builder.best([cue], train) for cue in images))
    best = builder.ranked([builder.grow(root, train, images) for root in best_by_cue])[0]
    return builder.answers(builder.fit(best), np.flatnonzero(test))


def _hog_answers(gram: Pixels, present: Answers, test: Answers) -> Answers:
    svm = SVC(kernel="precomputed", C=_HOG_C, class_weight="balanced").fit(
        gram[np.ix_(~test, ~test)], present[~test]
    )
    return np.asarray(svm.predict(gram[np.ix_(test, ~test)]))


def _fold(method: Callable[[Answers, Answers], Answers], present: Answers, test: Answers) -> Answers:
    """Return a method's answers for one fold. If the training part has only one class, answer with that."""
    train_labels = np.unique(present[~test])
    return method(present, test) if len(train_labels) == 2 else np.full(test.sum(), train_labels[0])


def _without_sklearn_checks(task: Callable[[], Result]) -> Result:
    """Run a task without scikit-learn's checks of its input, which take as long as these small fits do."""
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        return task()


def run_study(samples: Samples, jobs: int, progress: Progress) -> Study:
    """Train the model, and estimate its accuracy by nested cross-validation, in `jobs` processes."""
    # With `max_nbytes=None`, joblib writes none of the images to temporary files.
    pool = Parallel(jobs, return_as="generator", max_nbytes=None, batch_size=1)

    def run(tasks: Sequence[Callable[[], Result]], doing: str) -> list[Result]:
        return list(progress(pool(map(delayed(_without_sklearn_checks), tasks)), doing, len(tasks)))

    images, present = samples.images, samples.present
    rows = [
        partial(HierarchyBuilder({cue: {transform: own}}, present, PAPER_FOLDS).validations, cue, transform)
        for cue in images
        for transform, own in images[cue].items()
    ]
    table = [cell for row in run(rows, "validating each transform and classifier") for cell in row]
    accuracies = {choice: float((answers == present).mean()) for choice, answers in table}

    builder, everything = HierarchyBuilder(images, present, PAPER_FOLDS), np.arange(len(present))
    best_by_cue = [
        max((cell for cell in table if cell.choice.cue == cue), key=lambda cell: accuracies[cell.choice])
        for cue in images
    ]
    growing = [partial(builder.grow, root, everything, list(images)) for root in best_by_cue]
    roots = builder.ranked(run(growing, "growing a tree from each cue"))
    model = Multiclassifier(samples.framing, tuple(map(builder.fit, roots)))

    methods = {OURS: partial(unseen_answers, images)} | {
        f"HOG, {sensor}": partial(_hog_answers, own @ own.T) for sensor, own in samples.gradients.items()
    }
    splits = held_out_folds(samples)
    trials = [
        (split, method, folds == fold)
        for method in methods
        for split, folds in splits.items()
        for fold in np.unique(folds)
    ]
    tasks = [partial(_fold, methods[method], present, test) for _, method, test in trials]
    answers = {split: {method: np.empty_like(present) for method in methods} for split in splits}
    for (split, method, test), found in zip(
        trials, run(tasks, "selecting anew inside each fold"), strict=True
    ):
        answers[split][method][test] = found
    estimates = {
        split: {method: ConfusionMatrix.of(found, present) for method, found in own.items()}
        for split, own in answers.items()
    }
    return Study(model, present, accuracies, roots, estimates)
