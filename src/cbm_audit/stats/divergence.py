"""The H-delta-H divergence, estimated as 2 (1 - 2 error) of a discriminator (Ben-David et al., 2010)."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.core.arrays import Rows
from cbm_audit.core.folds import FOLDS, fold_numbers
from cbm_audit.core.groups import Groups, groups_of, merge_groups
from cbm_audit.core.parallel import map_rows, take_rows
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.solvers.basis import Basis
from cbm_audit.solvers.classifiers import fit_classifiers, modified_huber
from cbm_audit.solvers.linear import Linear
from cbm_audit.stats.intervals import design_effect, mean_of_two, wilson

MIN_ROWS = 10
RAREST = 0.02  # the least share that reweighting leaves to either label
_STRENGTHS = (1, 30, 0.03, 0.001)  # of the penalty; ties go to the first
_CELLS_PER_SIDE = 2**24  # 8,192 rows of 2,048 features
_ROWS_PER_SIDE = 50_000

GroupsBySide = tuple[Groups, Groups]  # of the source's rows and the target's, numbered jointly


@dataclass(frozen=True)
class Divergence:
    """From 0 (the same distribution) to 2 (fully separable), with a 95% interval. Chance can make it negative."""

    estimate: float
    low: float
    high: float


_UNDEFINED = Divergence(np.nan, np.nan, np.nan)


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


def _joined(groups: GroupsBySide, rows: list[np.ndarray]) -> Groups:
    """The groups of those source rows, then target rows, numbered from 0. A side without any has one for each row."""
    if groups[0] is None and groups[1] is None:
        return None
    unused = max(int(given.max(initial=0)) for given in groups if given is not None) + 1
    parts = [unused + kept if given is None else given[kept] for given, kept in zip(groups, rows, strict=True)]
    return np.unique(np.concatenate(parts), return_inverse=True)[1]


def _both_sides_remain(side: np.ndarray, fold: np.ndarray) -> bool:
    """Whether there is a source and a target to train on, whichever fold is held out."""
    return all(np.ptp(fold[side == value]) > 0 for value in (0, 1))


def _held_out_mistakes(values: np.ndarray, side: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """(n,) whether a discriminator that never saw the row's fold puts it on the wrong side."""
    targets = np.where(fold[:, None] == np.arange(FOLDS), np.nan, side[:, None])
    if not _both_sides_remain(side, fold):  # a side is one row, repeated
        targets, fold = side[:, None].astype(float), np.zeros(len(side), dtype=int)
    layer = fit_discriminators(values, np.tile(targets, len(_STRENGTHS)), np.repeat(_STRENGTHS, targets.shape[1]))
    outputs = map_rows(layer, values).reshape(len(values), len(_STRENGTHS), -1)
    mistakes = (outputs[np.arange(len(values)), :, fold] > 0) != side[:, None]
    # Each fold takes the penalty that did best on the other folds.
    cost = mistakes / np.bincount(side)[side, None]
    best = np.array([cost[fold != number].sum(axis=0).argmin() for number in range(targets.shape[1])])
    return mistakes[np.arange(len(values)), best[fold]]


def divergence(source: Rows, target: Rows, seed: int, groups: GroupsBySide = (None, None)) -> Divergence:
    """2 (1 - 2 error) of a cross-fitted linear discriminator between (n, d) source and (m, d) target rows.

    Large sets are subsampled, and the interval reflects the rows used. A group stays in one fold, and a number that
    occurs on both sides is one group. The result is NaN if a side's groups are too few to hold any out.
    """
    rng = generator("divergence", seed)
    limit = int(np.clip(_CELLS_PER_SIDE // source.shape[1], 1000, _ROWS_PER_SIDE))
    samples = [at_most(np.arange(rows.shape[0]), limit, rng) for rows in (source, target)]
    values = np.vstack([take_rows(source, samples[0]), take_rows(target, samples[1])])
    side = np.repeat([0, 1], [len(sample) for sample in samples])
    first, together = _first_copies(values), _joined(groups, samples)
    if together is None:
        fold = fold_numbers(side, FOLDS, rng)[first]
    else:
        together = merge_groups(first, together)
        fold = fold_numbers(side, FOLDS, rng, together)
        if not _both_sides_remain(side, fold):
            return _UNDEFINED
    wrong = _held_out_mistakes(values, side, fold)

    def independent(rows: np.ndarray) -> float:
        copies = (np.bincount(first[rows]) ** 2).sum() / rows.sum()  # they add nothing
        return rows.sum() / max(copies, design_effect(wrong[rows], groups_of(together, rows)))

    errors = wrong[side == 0].mean(), wrong[side == 1].mean()
    return from_errors(errors, (independent(side == 0), independent(side == 1)))


def _first_copies(values: np.ndarray) -> np.ndarray:
    """Copies of a row must share a fold: otherwise an image in both sets teaches the opposite of its own label."""
    first: dict[int, int] = {}
    return np.array([first.setdefault(hash(row.tobytes()), position) for position, row in enumerate(values)])


def matched_weights(
    source: np.ndarray, target: np.ndarray, labels: np.ndarray | None, rarest: float = RAREST
) -> tuple[np.ndarray, np.ndarray]:
    """The source rows to use, and weights for them that sum to 1 and give them the target's mean score.

    Only the prevalence is changed, since a concept that is merely rarer has not shifted. That takes both labels.
    """
    if labels is None or not ((labels == 0).any() and (labels == 1).any()):
        return np.arange(len(source)), np.full(len(source), 1 / len(source))
    rows = np.flatnonzero(~np.isnan(labels))
    scores, present = source[rows], labels[rows] == 1
    gap = scores[present].mean() - scores[~present].mean()
    prevalence = np.clip((target.mean() - scores[~present].mean()) / gap, rarest, 1 - rarest) if gap else present.mean()
    return rows, np.where(present, prevalence / present.sum(), (1 - prevalence) / (~present).sum())


def score_divergence(
    source: np.ndarray,
    target: np.ndarray,
    source_labels: np.ndarray | None,
    seed: int,
    groups: GroupsBySide = (None, None),
) -> Divergence:
    """Along one concept's (n,) and (m,) scores: the best cut on half the rows, judged on the other, and the reverse.

    With source labels, the source is first reweighted to the target's apparent prevalence. Groups go whole.
    """
    kept, weights = matched_weights(source, target, source_labels)
    values = np.concatenate([source[kept], target])
    side = np.repeat([0, 1], [len(kept), len(target)])
    mass = np.concatenate([weights, np.full(len(target), 1 / len(target))])
    together = _joined(groups, [kept, np.arange(len(target))])
    half, order = fold_numbers(side, 2, generator("score divergence", seed), together), np.argsort(values)
    if together is not None and not _both_sides_remain(side, half):
        return _UNDEFINED
    wrong = np.empty(len(values), dtype=bool)
    for held_out in (0, 1):
        rows = order[half[order] != held_out]
        lead = np.cumsum((mass * (1 - 2 * side))[rows]) * np.append(np.diff(values[rows]) > 0, False)
        best = np.argmax(np.abs(lead))
        wrong[half == held_out] = (((values > values[rows[best]]) == (lead[best] > 0)) != side)[half == held_out]
    errors = [float(np.average(wrong[side == value], weights=mass[side == value])) for value in (0, 1)]

    def independent(value: int) -> float:
        rows = side == value
        influence = mass[rows] * (wrong[rows] - errors[value])
        return 1 / (mass[rows] ** 2).sum() / design_effect(influence, groups_of(together, rows))

    return from_errors((errors[0], errors[1]), (independent(0), independent(1)))
