"""Slips in labels that were drawn by strata, some of them judged again. docs/review.md has the method.

Votes are (R, n, K), with NaN for none, and each label's votes in the order in which they were given. Which labels are
judged again may depend on the earlier votes and on the scores: that leaves the likelihood as it is (Rubin, 1976).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, softmax

from cbm_audit.core.arrays import ratio

# Equally likely prevalences of a stratum, under Jeffreys' prior.
_PREVALENCES = np.sin((np.arange(32) + 0.5) / 32 * np.pi / 2) ** 2
_PRIOR_VOTES = 40  # each concept's slip rate also gets this many votes' worth of the rate over all concepts
_HIGHEST_RATE = 0.4
_EM_STEPS = 6
DOUBTFUL = 0.15  # a label's chance of being wrong
# The slip rate on doubtful labels, less that on others: its one-sided 90% limit must be below the first, and it may be
# at most the last in standard errors.
_MOST_EXCESS, _WARY, _SHOWN = 0.1, 1.28, 2


@dataclass(frozen=True)
class LabelErrors:
    rates: np.ndarray  # (K,) to two decimals
    are_random: np.ndarray  # (K,) whether they can be seen not to gather on hard images
    leads: np.ndarray  # (n, K) the votes for present less those for absent
    first: np.ndarray  # (n, K) each label's first vote


def log_ratios(lead: np.ndarray, rate: np.ndarray | float) -> np.ndarray:
    """log P(votes | present) / P(votes | absent) = lead log((1 - e) / e), at a slip rate e."""
    return -lead * logit(np.maximum(rate, 1e-6))


def _by_prevalence(evidence: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For G prevalences and E distinct ratios: each stratum's posterior (H, G), P(present) (E, G), and which (m,)."""
    distinct, kinds = np.unique(evidence, return_inverse=True)
    likelihoods = np.logaddexp(np.log(_PREVALENCES) + distinct[:, None], np.log1p(-_PREVALENCES))
    counts = np.zeros((strata.max() + 1, len(distinct)))
    np.add.at(counts, (strata, kinds), 1)
    return softmax(counts @ likelihoods, axis=1), expit(logit(_PREVALENCES) + distinct[:, None]), kinds


def chances_present(evidence: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """(m,) P(present | the votes of its stratum), from (m,) log-likelihood ratios."""
    posterior, chances, kinds = _by_prevalence(evidence, strata)
    return (posterior @ chances.T)[strata, kinds]


def imputed(evidence: np.ndarray, strata: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(m, count) labels drawn from their joint posterior."""
    posterior, chances, kinds = _by_prevalence(evidence, strata)
    drawn = np.array([np.searchsorted(shares[:-1].cumsum(), rng.random(count)) for shares in posterior])
    return rng.random((len(strata), count), np.float32) < chances.astype(np.float32)[:, drawn][kinds, strata]


def _rate_and_variance(wrong: np.ndarray, votes: np.ndarray) -> tuple[float, float]:
    rate = (wrong.sum() + 0.5) / (votes.sum() + 1)
    return rate, rate * (1 - rate) / (votes.sum() + 1)


def label_errors_in(votes: np.ndarray, strata: np.ndarray) -> LabelErrors:
    """A concept's slip rate is the expected share of its later votes that are wrong, and 0 if no votes differ at all.

    A first vote doesn't count, since a doubtful one is more likely to be followed by others. Slips count as random if
    they are about as common where there was a doubt as where a label was judged again by chance alone.
    """
    count, yes, no = votes.shape[2], (votes == 1).sum(axis=0), (votes == 0).sum(axis=0)
    first_votes = np.take_along_axis(votes, np.isnan(votes).argmin(axis=0)[None], axis=0)[0]
    if not (yes * no).any():
        return LabelErrors(np.zeros(count), np.ones(count, dtype=bool), yes - no, first_votes)
    known = yes + no > 0
    concepts, first, lead = np.nonzero(known)[1], first_votes[known], (yes - no)[known]
    cells = np.unique(concepts * (int(strata.max()) + 1) + strata[known], return_inverse=True)[1]
    later_yes, later_no = yes[known] - first, no[known] - (1 - first)
    later, overall = later_yes + later_no, 0.1
    for _ in range(_EM_STEPS):
        chances = chances_present(log_ratios(lead, overall), cells)
        wrong = later_yes * (1 - chances) + later_no * chances
        overall = min(wrong.sum() / later.sum(), _HIGHEST_RATE)
    own_wrong, own_votes = (np.bincount(concepts, each, count) for each in (wrong, later))
    rates = np.minimum((own_wrong + _PRIOR_VOTES * overall) / (own_votes + _PRIOR_VOTES), _HIGHEST_RATE).round(2)

    was_doubtful = np.abs(first - chances_present(log_ratios(2 * first - 1, overall), cells)) >= DOUBTFUL
    (if_doubtful, variance), (otherwise, other_variance) = (
        _rate_and_variance(wrong[side], later[side]) for side in (was_doubtful, ~was_doubtful)
    )
    excess, error = if_doubtful - otherwise, np.sqrt(variance + other_variance)
    is_small = excess + _WARY * error < _MOST_EXCESS and excess < _SHOWN * error
    return LabelErrors(rates, is_small & (rates - otherwise < _MOST_EXCESS), yes - no, first_votes)


def kappa_at(rates: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Of two votes on a random image, where a share q of all votes say present: 1 - e (1 - e) / (q (1 - q))."""
    return np.maximum(1 - ratio(rates * (1 - rates), shares * (1 - shares)), 0)
