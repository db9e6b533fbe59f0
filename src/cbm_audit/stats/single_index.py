"""Whether a score is a projection of the activations, up to a monotone change of scale such as a sigmoid.

It is one if that leaves at most 2% of some projection's variance within classes, a bar that was chosen on Elements.
The test needs about 130 more rows than features and classes together, and leaves out saturated scores.
"""

import numpy as np
import pandas as pd
import scipy

from cbm_audit.core.arrays import by_known_rows
from cbm_audit.solvers.basis import Basis
from cbm_audit.stats.ranks import normal_scores

_KNOTS = 32
_MOST_TIED = 4  # rows with one score. More come from rounding or saturation, which hides the projection.
_MIN_FREEDOM = 100


def within_classes(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Subtract from (n, J) values the mean of each row's class."""
    return values - pd.DataFrame(values).groupby(classes).transform("mean").to_numpy()


def _unexplained(values: np.ndarray, basis: Basis, scores: np.ndarray, classes: np.ndarray) -> float:
    knots = np.linspace(scores.min(), scores.max(), _KNOTS)
    splines = np.column_stack([np.interp(scores, knots, hat) for hat in np.eye(_KNOTS)])
    transforms = scipy.linalg.orth(within_classes(splines, classes), 1e-6)
    if not transforms.size:
        return np.nan
    scales = np.sqrt(basis.variances)
    closest = np.linalg.svd((basis.rows / scales).T @ transforms, full_matrices=False)[0][:, :1]
    projected = basis.as_layer(closest / scales[:, None])(values)
    ordered = projected[np.argsort(scores), 0]
    left = min(((ordered - scipy.optimize.isotonic_regression(ordered, increasing=up).x) ** 2).sum() for up in (1, 0))
    return float(left / (within_classes(projected, classes) ** 2).sum())


def share_off_projection(values: np.ndarray, scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return how far each of the (n, J) scores is from a projection of the (n, d) values; NaN if rows are too few.

    The direction w is the first canonical variate of the values and a spline of the score, within classes. The result
    is the variance of w'x that no monotone function of the score explains, over that of w'x within classes. It is 0 for
    a projection. A classifier's probabilities use another direction in each class, and leave far more.
    """
    is_tied = pd.DataFrame(scores).apply(lambda column: column.map(column.value_counts())).to_numpy() > _MOST_TIED
    scores = normal_scores(np.where(is_tied, np.nan, scores))
    shares = np.full(scores.shape[1], np.nan)
    for rows, columns in by_known_rows(scores):
        freedom = len(rows) - len(np.unique(classes[rows]))
        if (left := freedom - values.shape[1] - _KNOTS) < _MIN_FREEDOM:
            continue
        basis = Basis.of(within_classes(values[rows], classes[rows]))
        for column in columns:
            shares[column] = _unexplained(values[rows], basis, scores[rows, column], classes[rows]) * freedom / left
    return shares
