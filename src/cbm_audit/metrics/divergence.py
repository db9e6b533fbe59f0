"""The H-delta-H divergence, estimated as 2 (1 - 2 error) of a discriminator (Ben-David et al., 2010)."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.core.parallel import map_rows, take_rows
from cbm_audit.core.seeds import at_most, fold_numbers, generator
from cbm_audit.core.types import Rows
from cbm_audit.methods.basis import Basis
from cbm_audit.methods.classifiers import fit_classifiers, modified_huber
from cbm_audit.methods.concept_model import Linear
from cbm_audit.metrics.intervals import mean_of_two, wilson

MIN_ROWS = 10
_FOLDS = 5
_STRENGTHS = (1, 30, 0.03, 0.001)  # of the penalty; ties go to the first
_CELLS_PER_SIDE = 2**24  # 8,192 rows of 2,048 features
_ROWS_PER_SIDE = 50_000


@dataclass(frozen=True)
class Divergence:
    """From 0 (the same distribution) to 2 (fully separable), with a 95% interval. Chance can make it negative."""

    estimate: float
    low: float
    high: float


def from_errors(wrong: tuple[float, float], counts: tuple[float, float]) -> Divergence:
    """From each side's error rate. The two count equally, whatever their sizes."""
    # In cross-fitting each pair of rows meets twice, once each way, which can double the variance.
    sides = [wilson(np.array(rate * count / 2), np.array(count / 2)) for rate, count in zip(wrong, counts, strict=True)]
    estimate, high, low = (float(2 * (1 - 2 * error)) for error in mean_of_two(*sides))
    return Divergence(estimate, low, high)


def fit_discriminators(values: np.ndarray, targets: np.ndarray, strength: float | np.ndarray = 1) -> Linear:
    """One for each column of `targets`: 0 source, 1 target, NaN held out. The two sides weigh the same."""
    counts = [(targets == side).sum(axis=0) for side in (0, 1)]
    weights = (counts[0] + counts[1]) / 2 / np.where(targets == 1, counts[1], counts[0])
    basis = Basis.of(values)
    l2 = values.shape[1] * (1 / counts[0] + 1 / counts[1]) / 4  # features over the effective number of rows
    return fit_classifiers(basis, targets, modified_huber, strength * l2, weights, max_steps=100)


def divergence(source: Rows, target: Rows, seed: int) -> Divergence:
    """Label-free and cross-fitted. Large sets are subsampled, and the interval reflects the rows used."""
    rng = generator("divergence", seed)
    limit = int(np.clip(_CELLS_PER_SIDE // source.shape[1], 1000, _ROWS_PER_SIDE))
    samples = [at_most(np.arange(rows.shape[0]), limit, rng) for rows in (source, target)]
    values = np.vstack([take_rows(source, samples[0]), take_rows(target, samples[1])])
    side = np.repeat([0, 1], [len(sample) for sample in samples])
    first = _first_copies(values)
    fold = fold_numbers(side, _FOLDS, rng)[first]
    targets = np.where(fold[:, None] == np.arange(_FOLDS), np.nan, side[:, None])
    if not all((targets == value).any(axis=0).all() for value in (0, 1)):  # a side is one row, repeated
        targets, fold = side[:, None].astype(float), np.zeros(len(side), dtype=int)
    layer = fit_discriminators(values, np.tile(targets, len(_STRENGTHS)), np.repeat(_STRENGTHS, targets.shape[1]))
    outputs = map_rows(layer, values).reshape(len(values), len(_STRENGTHS), -1)
    mistakes = (outputs[np.arange(len(values)), :, fold] > 0) != side[:, None]
    # Each fold takes the penalty that did best on the other folds.
    cost = mistakes / np.bincount(side)[side, None]
    best = np.array([cost[fold != number].sum(axis=0).argmin() for number in range(targets.shape[1])])
    wrong = mistakes[np.arange(len(values)), best[fold]]
    sizes = [len(samples[v]) ** 2 / (np.bincount(first[side == v]) ** 2).sum() for v in (0, 1)]  # copies add nothing
    return from_errors((wrong[side == 0].mean(), wrong[side == 1].mean()), (sizes[0], sizes[1]))


def _first_copies(values: np.ndarray) -> np.ndarray:
    """Copies of a row must share a fold: otherwise an image in both sets teaches the opposite of its own label."""
    first: dict[int, int] = {}
    return np.array([first.setdefault(hash(row.tobytes()), position) for position, row in enumerate(values)])


def score_divergence(source: np.ndarray, target: np.ndarray, source_labels: np.ndarray | None, seed: int) -> Divergence:
    """Along one concept's score: the best cut on half the rows, judged on the other half, and the reverse.

    With source labels, the source is first reweighted to the prevalence that matches the target's mean score, since a
    concept that is merely rarer has not shifted.
    """
    weights = np.ones(len(source))
    if source_labels is not None and (source_labels == 0).any() and (source_labels == 1).any():
        source, present = source[~np.isnan(source_labels)], source_labels[~np.isnan(source_labels)] == 1
        gap = source[present].mean() - source[~present].mean()
        prevalence = np.clip((target.mean() - source[~present].mean()) / gap, 0.02, 0.98) if gap else present.mean()
        weights = np.where(present, prevalence / present.sum(), (1 - prevalence) / (~present).sum())
    values = np.concatenate([source, target])
    side = np.repeat([0, 1], [len(source), len(target)])
    mass = np.concatenate([weights / weights.sum(), np.full(len(target), 1 / len(target))])
    half, order = fold_numbers(side, 2, generator("score divergence", seed)), np.argsort(values)
    wrong = np.empty(len(values), dtype=bool)
    for held_out in (0, 1):
        rows = order[half[order] != held_out]
        lead = np.cumsum((mass * (1 - 2 * side))[rows]) * np.append(np.diff(values[rows]) > 0, False)
        best = np.argmax(np.abs(lead))
        wrong[half == held_out] = (((values > values[rows[best]]) == (lead[best] > 0)) != side)[half == held_out]
    errors = (mass * wrong)[side == 0].sum(), (mass * wrong)[side == 1].sum()
    return from_errors(errors, (1 / (mass[side == 0] ** 2).sum(), len(target)))
