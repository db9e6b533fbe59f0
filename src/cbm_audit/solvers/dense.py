"""The classifier without a bottleneck: a dense multinomial regression on the activations themselves."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import log_softmax

from cbm_audit.core.folds import FOLDS, fold_numbers
from cbm_audit.core.groups import Groups
from cbm_audit.core.seeds import generator
from cbm_audit.solvers.basis import spread_of
from cbm_audit.solvers.elastic_net import fit_elastic_net
from cbm_audit.solvers.linear import Linear
from cbm_audit.solvers.streamed import Block

if TYPE_CHECKING:
    from sklearn.linear_model import LogisticRegression

_PENALTIES = 10.0 ** np.arange(0, -6.1, -0.5)
_NEVER = -1e4  # the logit of a class that no training row has


def _layer(fitted: "LogisticRegression", class_count: int) -> Linear:
    layer = Linear(np.zeros((class_count, fitted.coef_.shape[1])), np.full(class_count, _NEVER))
    layer.bias[fitted.classes_] = 0
    own = fitted.classes_[-len(fitted.coef_) :]  # of two classes, only the second has weights
    layer.weights[own], layer.bias[own] = fitted.coef_, fitted.intercept_
    return layer


def fit_dense(
    values: np.ndarray, codes: np.ndarray, class_count: int, groups: Groups = None, further: Sequence[Block] = ()
) -> Linear:
    """Minimise mean cross-entropy + penalty / 2 |W|^2 on (n, d) standardised values.

    The penalty falls for as long as that lowers the cross-entropy on a fifth of the groups, which are left out for it.
    `further` reads the values and classes of any rows that aren't in memory.
    """
    from sklearn.exceptions import ConvergenceWarning  # slow to import
    from sklearn.linear_model import LogisticRegression

    mean, spread = values.mean(axis=0, dtype=float), spread_of(values)
    scaled = (values - mean.astype(np.float32)).astype(np.float32, copy=False)
    scaled /= spread.astype(np.float32)
    validates = fold_numbers(codes, FOLDS, generator("dense head"), groups) == 0
    validates &= np.isin(codes, codes[~validates])
    best, lowest = _PENALTIES[len(_PENALTIES) // 3], np.inf
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        if validates.any() and np.ptp(codes[~validates]) > 0:
            training, path = scaled[~validates], LogisticRegression(warm_start=True, tol=1e-3)
            for penalty in _PENALTIES:
                path.set_params(C=1 / (penalty * len(training))).fit(training, codes[~validates])
                chances = log_softmax(_layer(path, class_count)(scaled[validates]), axis=1)
                if (loss := -np.take_along_axis(chances, codes[validates, None], axis=1).mean()) >= lowest:
                    break
                best, lowest = penalty, loss
        if further:
            return fit_elastic_net(values, codes, class_count, lam=best, l1_ratio=0, further=further)
        layer = _layer(LogisticRegression(C=1 / (best * len(scaled)), max_iter=500).fit(scaled, codes), class_count)
    return Linear(layer.weights / spread, layer.bias - layer.weights @ (mean / spread))
