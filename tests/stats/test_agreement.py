from functools import partial

import numpy as np
import pytest
from scipy import stats
from scipy.stats import rankdata
from sklearn import metrics as sk
from sklearn.linear_model import LinearRegression
from support.planted import concepts_in_features, flip

from cbm_audit.solvers.linear import Linear
from cbm_audit.stats import agreement, classes, reconstruction
from cbm_audit.stats.intervals import holm
from cbm_audit.stats.leakage import leakage
from cbm_audit.stats.precision import average_precision_gain
from cbm_audit.stats.ranks import Ranking, ranks


def test_rates_and_auroc_are_scikit_learns():
    values, truth, rng = concepts_in_features(rows=200, count=1)
    labels, scores = flip(truth, 0.2, rng), np.round(values[:, :1] + truth)
    truth[:30] = np.nan
    row, t, p = agreement.rates(labels, truth).iloc[0], truth[30:, 0], labels[30:, 0]
    assert row["balanced_accuracy"] == pytest.approx(sk.balanced_accuracy_score(t, p))
    assert row["miss_rate"] == pytest.approx(1 - sk.recall_score(t, p))
    assert row["false_alarm_rate"] == pytest.approx(1 - sk.recall_score(t, p, pos_label=0))
    assert (row["error_low"], row["error_high"]) == pytest.approx(
        stats.binomtest(int((t != p).sum()), 170).proportion_ci(method="wilson")
    )
    assert agreement.auroc(scores, truth)[0] == pytest.approx(sk.roc_auc_score(t, scores[30:]))
    assert np.isnan(agreement.auroc(scores, 0 * truth)[0])


def test_intervals_cover_the_truth():
    rng = np.random.default_rng(0)
    truth = np.tile((np.arange(100) < 25)[:, None] * 1.0, 1000)
    weak, strong = (distance * truth + rng.normal(size=truth.shape) for distance in (1, 2))
    areas = stats.norm.cdf(np.array([1, 2]) / np.sqrt(2))
    table = agreement.rates(flip(truth, 0.2, rng), truth)
    for (_, low, high), value in (
        (agreement.auroc_with_interval(strong, truth), areas[1]),
        (agreement.auroc_gain(weak, strong, truth), areas[1] - areas[0]),
        (table.filter(like="balanced").to_numpy().T, 0.8),
    ):
        assert 0.925 < ((low < value) & (value < high)).mean() < 0.99


def test_holm_by_hand():
    np.testing.assert_allclose(holm(np.array([0.04, np.nan, 0.01, 0.03])), [0.06, np.nan, 0.03, 0.06])


def test_the_decoder_is_least_squares_and_eq_2_is_exact_on_a_subspace():
    rng = np.random.default_rng(0)
    values, train = (rng.normal(size=(300, 5)) + 2) @ rng.normal(size=(5, 20)), np.arange(300) < 200
    moments = [reconstruction.Moments.of(values, rows) for rows in (train, ~train)]
    few, enough = rng.normal(size=(3, 20)), rng.normal(size=(5, 20))
    expected = sk.mean_squared_error(
        values[200:], LinearRegression().fit(values[:200] @ few.T, values[:200]).predict(values[200:] @ few.T)
    )
    assert reconstruction.reconstruction_mse(
        reconstruction.least_squares_decoder(few, moments[0]), few, moments[1]
    ) == pytest.approx(expected)
    span = reconstruction.subspace(moments[0])
    assert span.shape == (20, 5)
    np.testing.assert_allclose(reconstruction.constructive_decoder(enough, span)(values @ enough.T), values, atol=1e-8)


def test_the_oracle_is_right_on_true_concepts_even_when_one_class_holds_anothers():
    table = np.array([[1.0, 0, 0], [1, 1, 0], [0, 0, 0]])
    oracle = classes.oracle_head(table, np.full(3, 0.5), table)
    assert classes.accuracy(oracle(table), np.arange(3)) == 1
    assert classes.irrelevant_share(oracle, table, np.full(3, 0.5), table) == 0


def test_irrelevant_share_by_hand():
    head = Linear(np.array([[3.0, -1], [0, 0]]), np.zeros(2))
    assert classes.irrelevant_share(head, np.ones((1, 2)), np.zeros(2), np.eye(2)) == 0.25


def test_leakage_is_the_planted_information():
    rng = np.random.default_rng(0)
    truth, hidden = rng.integers(2, size=(3000, 1)) * 1.0, rng.integers(2, size=(3000, 1))
    codes = (2 * truth + hidden).astype(int)[:, 0]
    assert leakage(truth + hidden / 10, truth, codes, 0) == pytest.approx(np.log(2), abs=0.03)
    assert leakage(truth + rng.normal(size=truth.shape), truth, codes, 0) == pytest.approx(0, abs=0.03)


@pytest.mark.parametrize("size", [0, 1, 500])
def test_ranks_are_scipys(size):
    values = np.random.default_rng(0).integers(40, size=size) / 3
    np.testing.assert_array_equal(ranks(values), rankdata(values))


def test_the_influence_on_average_precision_is_its_derivative_by_each_weight():
    rng = np.random.default_rng(0)
    present, weights = rng.random(40) < 0.3, rng.uniform(0.5, 2, 40)
    scores = np.round(2 * present + 2 * rng.normal(size=40))  # with ties
    area = partial(sk.average_precision_score, present, scores)
    slopes = [
        (area(sample_weight=weights * (1 + step)) - area(sample_weight=weights)) / 1e-6 for step in np.eye(40) * 1e-6
    ]
    assert Ranking(scores).precision_influence(present, weights) == pytest.approx(slopes, abs=1e-6)


@pytest.mark.parametrize("copies", [1, 4])
def test_the_interval_of_a_gain_in_average_precision_covers_it(copies):
    rng = np.random.default_rng(0)

    def draw(rows):
        truth, shared = rng.random(rows) < 0.2, rng.normal(size=rows)
        return truth + shared, 1.5 * truth + 0.7 * shared + 0.7 * rng.normal(size=rows), truth * 1.0

    before, after, truth = draw(200_000)
    real = sk.average_precision_score(truth, after) - sk.average_precision_score(truth, before)
    groups = np.repeat(np.arange(300), copies)
    gains = [
        average_precision_gain(*(each[groups] for each in draw(300)), groups, np.ones(len(groups))) for _ in range(400)
    ]
    assert 0.91 <= np.mean([gain.low <= real <= gain.high for gain in gains]) <= 0.98
