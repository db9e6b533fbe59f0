"""The share of a gap, against SciPy and by simulation."""

import numpy as np
import pytest
from scipy import stats

from cbm_audit.locality.gaps import Sides, share_of_gap


def sides(present, groups=None, weights=None):
    count = len(present)
    return Sides(
        present, np.arange(count) if groups is None else groups, np.ones(count) if weights is None else weights
    )


def test_at_its_limits_welchs_statistic_is_the_critical_value():
    rng, present = np.random.default_rng(0), np.arange(70) < 20
    scores = 2 * present + rng.normal(size=70)
    drops = 0.4 * scores + rng.normal(size=70)
    share = share_of_gap(drops, scores, sides(present))
    gaps = [values[present].mean() - values[~present].mean() for values in (drops, scores)]
    assert share.value == pytest.approx(gaps[0] / gaps[1])
    for limit, level in ((share.low, 0.975), (share.high, 0.025)):
        rest = drops - limit * scores
        welch = stats.ttest_ind(rest[present], rest[~present], equal_var=False).statistic
        assert welch == pytest.approx(stats.t.ppf(level, 19))


def test_the_interval_covers_the_truth_only_if_it_knows_the_groups():
    rng, groups = np.random.default_rng(1), np.repeat(np.arange(30), 8)
    present, covered = groups < 9, []
    for _ in range(400):
        scores = 3 * present + rng.normal(size=30)[groups] + rng.normal(size=240) / 3
        drops = 1.5 * present + rng.normal(size=30)[groups] + rng.normal(size=240) / 3
        shares = [share_of_gap(drops, scores, sides(present, known)) for known in (groups, None)]
        covered.append([share.low <= 0.5 <= share.high for share in shares])
    with_groups, without = np.mean(covered, axis=0)
    assert 0.93 <= with_groups <= 0.99
    assert without < 0.7


def test_a_weight_counts_as_repeated_rows():
    rng, present = np.random.default_rng(2), np.arange(40) % 2 == 0
    scores, drops, weights = 3 * present + rng.normal(size=40), rng.normal(size=40), rng.integers(1, 4, 40)
    rows = np.repeat(np.arange(40), weights)
    repeated = share_of_gap(drops[rows], scores[rows], sides(present[rows], rows))
    assert share_of_gap(drops, scores, sides(present, weights=weights)) == pytest.approx(repeated)


@pytest.mark.parametrize("gap", [0, -3])
def test_it_is_undefined_without_a_clear_gap(gap):
    present = np.arange(40) < 20
    scores = gap * present + np.tile(np.linspace(0, 1, 20), 2)
    assert np.isnan(share_of_gap(scores, scores, sides(present))).all()
