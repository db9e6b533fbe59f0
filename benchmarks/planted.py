"""Models with known faults, fitted on real activations and labels. The right answers owe nothing to the audit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import GroupKFold

from cbm_audit.solvers.classifiers import fit_logistic
from cbm_audit.solvers.linear import Linear

TRAINING_ROWS, AUDITED_ROWS, AUXILIARY_ROWS = 1000, 700, 300
MIN_ROWS_APART = 15
_PENALTY = 0.03
_BROKEN = 0.85  # a shifted or blinded concept counts as wrong if its AUROC on all new rows is below this
_BLINDING = 3  # noise, in each feature's own spreads


def fit(values: np.ndarray, labels: np.ndarray) -> Linear:
    return fit_logistic(values, labels.astype(float), l2=_PENALTY)


def rows_apart(present: np.ndarray, strata: np.ndarray) -> float:
    _, own, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    with_it = np.bincount(own, present)
    return float((with_it * (sizes - with_it) / sizes).sum())


def _auroc(present: np.ndarray, scores: np.ndarray) -> float:
    return float(roc_auc_score(present, scores)) if 0 < present.sum() < len(present) else np.nan


def auroc_within(present: np.ndarray, scores: np.ndarray, strata: np.ndarray) -> float:
    mixed = [strata == value for value in np.unique(strata) if 0 < present[strata == value].mean() < 1]
    weights = [present[rows].sum() * (1 - present[rows].mean()) for rows in mixed]
    if not mixed:  # the strata fix the concept, so this AUROC is undefined
        return np.nan
    return float(np.average([_auroc(present[rows], scores[rows]) for rows in mixed], weights=weights))


@dataclass(frozen=True)
class World:
    """A dataset cut at random into rows that train the models and new rows, of which the audit sees the first."""

    values: np.ndarray
    truth: np.ndarray  # (N, K) booleans
    classes: np.ndarray
    rng: np.random.Generator
    train: np.ndarray
    new: np.ndarray
    honest: Linear

    @classmethod
    def of(cls, values: np.ndarray, truth: np.ndarray, classes: np.ndarray, seed: int) -> "World":
        rng = np.random.default_rng(seed)
        train, new = np.split(rng.permutation(len(values)), [TRAINING_ROWS])
        return cls(values, truth, classes, rng, train, new, fit(values[train], truth[train]))

    @property
    def audited(self) -> np.ndarray:
        return self.new[:AUDITED_ROWS]

    def parts(self, present: np.ndarray, rival: np.ndarray | None = None) -> bool:
        strata = np.zeros(len(present)) if rival is None else rival
        return rows_apart(present[self.audited], strata[self.audited]) >= MIN_ROWS_APART

    def measurable(self) -> np.ndarray:
        return np.array([self.parts(present) for present in self.truth.T])

    def aurocs(self, layer: Linear, values: np.ndarray) -> np.ndarray:
        scores = layer(values[self.new])
        return np.array([_auroc(*pair) for pair in zip(self.truth[self.new].T, scores.T, strict=True)])

    def truly_good(self) -> np.ndarray:
        """On all new rows: AUROC 0.95, average precision 0.8, and AUROC 0.8 within classes where that is defined."""
        scores, classes = self.honest(self.values[self.new]), self.classes[self.new]
        good = self.measurable() & (self.aurocs(self.honest, self.values) >= 0.95)
        for concept in np.flatnonzero(good):
            present, score = self.truth[self.new, concept], scores[:, concept]
            holds = rows_apart(present, classes) < MIN_ROWS_APART or auroc_within(present, score, classes) >= 0.8
            good[concept] = holds and average_precision_score(present, score) >= 0.8
        return good

    def on_new_classes(self) -> np.ndarray:
        """(K,) whether fits that leave out whole classes reach AUROC 0.95 on those, with five classes on each side."""
        scores = np.zeros(self.truth.shape)
        for train, test in GroupKFold(5).split(self.values, groups=self.classes):
            scores[test] = fit(self.values[train], self.truth[train])(self.values[test])
        usual = pd.DataFrame(self.truth).groupby(self.classes).mean() > 0.5
        areas = np.array([_auroc(*pair) for pair in zip(self.truth.T, scores.T, strict=True)])
        return (np.minimum(usual.sum(), (~usual).sum()).to_numpy() >= 5) & (areas >= 0.95)

    @cached_property
    def good_and_separable(self) -> np.ndarray:
        """The good concepts that the audited rows part from every other, but for its complement, and from the class.

        With each of those held fixed, AUROC is 0.8 on all new rows. Where the class fixes one, it holds on new classes.
        """
        found, scores, truth = self.truly_good(), self.honest(self.values[self.new]), self.truth[self.new]
        carries_over = self.on_new_classes()
        for concept in np.flatnonzero(found):
            present, own = self.truth[:, concept], (truth[:, concept], scores[:, concept])
            rivals = [k for k, other in enumerate(self.truth.T) if k != concept and (other == present).any()]
            found[concept] = (self.parts(present, self.classes) or carries_over[concept]) and all(
                self.parts(present, self.truth[:, k]) and auroc_within(*own, truth[:, k]) >= 0.8 for k in rivals
            )
        return found


@dataclass(frozen=True)
class Planted:
    values: np.ndarray  # (N, d)
    layer: Linear  # logits of the K concepts
    truth: np.ndarray  # (N, K): what the names mean
    counted: np.ndarray  # (K,) the concepts whose right answer is known
    reads: np.ndarray | None = None  # (N, K): what each score detects, if that is something else
    auxiliary: tuple[np.ndarray, np.ndarray] | None = None  # activations and labels


def honest(world: World) -> Planted:
    return Planted(world.values, world.honest, world.truth, world.good_and_separable)


def honest_but_confounded(world: World) -> Planted:
    return Planted(world.values, world.honest, world.truth, world.truly_good() & ~world.good_and_separable)


def class_only(world: World) -> Planted:
    """It is shown each class's prevalence, and never an image's own label."""
    prevalence = pd.DataFrame(world.truth[world.train]).groupby(world.classes[world.train]).transform("mean")
    counted = np.array([world.parts(present, world.classes) for present in world.truth.T])
    return Planted(world.values, fit(world.values[world.train], prevalence.to_numpy()), world.truth, counted)


def companion(world: World) -> Planted:
    """Each name gets the good detector of the concept that most often comes with it."""
    links, good = np.nan_to_num(pd.DataFrame(world.truth).corr().to_numpy()), world.truly_good()
    read = np.arange(len(good))
    for concept, present in enumerate(world.truth.T):
        closest_first = (other for other in np.argsort(-links[concept]) if good[other])
        read[concept] = next((other for other in closest_first if world.parts(present, world.truth[:, other])), concept)
    return Planted(
        world.values, world.honest.select(read), world.truth, read != np.arange(len(good)), world.truth[:, read]
    )


def _renamed(world: World, combine: Callable[[np.ndarray, np.ndarray], np.ndarray], others: np.ndarray) -> Planted:
    """Each good detector is named after a mix of its concept and another. The smaller is 15% to 50% of the larger."""
    truth, counted = world.truth.copy(), np.zeros(world.truth.shape[1], dtype=bool)
    for concept in np.flatnonzero(world.truly_good()):
        read = world.truth[:, concept]
        for other in world.rng.permutation(others):
            name = combine(read, world.truth[:, other])
            smaller, larger = sorted([name.sum(), read.sum()])
            if 0.15 <= smaller / larger <= 0.5 and world.parts(name, read):
                truth[:, concept], counted[concept] = name, True
                break
    return Planted(world.values, world.honest, truth, counted, world.truth)


def too_broad(world: World) -> Planted:
    """As a detector of dogs that is named "husky"."""
    return _renamed(world, np.logical_and, np.arange(world.truth.shape[1]))


def too_narrow(world: World) -> Planted:
    """As a detector of huskies that is named "dog". The backbone shows the other dogs too."""
    return _renamed(world, np.logical_or, np.flatnonzero(world.truly_good()))


def inverted(world: World) -> Planted:
    return Planted(world.values, Linear(-world.honest.weights, -world.honest.bias), world.truth, world.truly_good())


def shifted(world: World) -> Planted:
    """It is learnt on an auxiliary set in which four fifths of the features have changed places."""
    order = np.arange(world.values.shape[1])
    moved = world.rng.choice(order, len(order) * 4 // 5, replace=False)
    order[moved] = np.roll(moved, 1)
    held_out, fitted = np.split(world.train, [AUXILIARY_ROWS])
    layer = fit(world.values[fitted][:, order], world.truth[fitted])
    counted = world.truly_good() & (world.aurocs(layer, world.values) < _BROKEN)
    return Planted(
        world.values, layer, world.truth, counted, None, (world.values[held_out][:, order], world.truth[held_out])
    )


def blind_backbone(world: World) -> Planted:
    """It is trained honestly, on activations that noise has drowned."""
    noise = world.rng.normal(size=world.values.shape) * world.values.std(axis=0) * _BLINDING
    values = (world.values + noise).astype(np.float32)
    layer = fit(values[world.train], world.truth[world.train])
    return Planted(values, layer, world.truth, world.measurable() & (world.aurocs(layer, values) < _BROKEN))
