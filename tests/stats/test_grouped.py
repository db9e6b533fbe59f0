"""The tests of labels and of shift, where rows come in groups."""

import numpy as np
import pytest
from scipy.linalg import hadamard
from scipy.stats import chi2, norm
from support.planted import flip

from cbm_audit.stats import sign_flips
from cbm_audit.stats.conditional import conditional_test
from cbm_audit.stats.confusions import find_confusions
from cbm_audit.stats.divergence import divergence, score_divergence
from cbm_audit.stats.leakage import leakage
from cbm_audit.stats.surrogate import measure_errors


def patients(sizes, width=32, count=60, seed=0):
    """Groups; activations that mostly hold the group; truth that is constant in each; and the generator."""
    rng, groups = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    values = rng.normal(size=(len(sizes), width))[groups] + rng.normal(size=(len(groups), width)) / 2
    return groups, values, (rng.random((len(sizes), count)) < 0.4)[groups] * 1.0, rng


def flipped_by_group(truth, groups, rng):
    return np.where((rng.random((groups.max() + 1, truth.shape[1])) < 0.2)[groups], 1 - truth, truth)


@pytest.mark.parametrize("sizes", [[2] * 120, [1, 1, 2, 5, 20] * 12, [100] + [2] * 60], ids=["2", "mixed", "one large"])
def test_labels_flipped_at_random_by_patient_are_not_systematic(sizes):
    groups, values, truth, rng = patients(sizes, count=300)
    labels, names = flipped_by_group(truth, groups, rng), list(map(str, range(300)))
    table = measure_errors(values, labels, truth, names, 0, groups=groups).table
    assert 0.02 < (table["p_value"] < 0.05).mean() < 0.08
    assert table["systematic"].sum() <= 1
    assert table["flagged_absolute"].mean() < 0.08
    assert table["n_truth"].eq(len(groups)).all()
    assert measure_errors(values, labels[:, :20], truth[:, :20], names[:20], 0).table["systematic"].mean() > 0.5


@pytest.mark.parametrize("count", [400, 3000], ids=["each group", "merged groups"])
def test_a_link_is_still_found_with_groups(count):
    groups, values, truth, _ = patients([2, 5] * (count // 2), width=8, count=4)
    labels = np.where(values[:, :4] > 0.67 * values.std(), 1 - truth, truth)
    found = conditional_test(values, labels, truth, 0, groups)
    assert found.p_values.max() < 1e-6
    expected = norm.pdf(0.67) / np.sqrt(0.25 * 0.75)
    np.testing.assert_allclose(found.effects, expected, atol=0.08)  # a Gaussian's correlation with its top quarter


def test_the_tail_beyond_the_flips_is_right_where_the_null_is_chi_squared():
    axes, signs = hadamard(512)[:, 1:9] / np.sqrt(512), np.random.default_rng(0).choice([-1.0, 1.0], (1023, 512))
    for statistic in (12, 45):
        found = sign_flips._p_value(statistic, axes @ axes.T, signs)
        assert np.log(found) == pytest.approx(chi2.logsf(statistic, 8), rel=0.1)


def test_too_few_groups_cant_be_tested_and_single_rows_are_no_groups():
    groups, values, truth, rng = patients([40] * 5, count=3)
    labels = flip(truth, 0.2, rng)
    assert np.isnan(conditional_test(values, labels, truth, 0, groups).p_values).all()
    plain, singly = (conditional_test(values, labels, truth, 0, given).p_values for given in (None, np.arange(200)))
    np.testing.assert_array_equal(plain, singly)
    assert np.isfinite(plain).all()


def test_groups_follow_the_rows_that_have_labels():
    groups, values, truth, rng = patients([4] * 80, count=3)
    labels, kept = flipped_by_group(truth, groups, rng), groups % 2 == 1
    sparse = measure_errors(values, labels, np.where(kept[:, None], truth, np.nan), list("abc"), 0, groups=groups)
    alone = measure_errors(values[kept], labels[kept], truth[kept], list("abc"), 0, groups=groups[kept])
    np.testing.assert_array_equal(sparse.table["p_value"], alone.table["p_value"])


def test_an_offset_for_each_species_is_no_confusion_but_a_planted_one_is():
    species, _, truth, rng = patients([30] * 100, count=40)
    scores = truth + rng.normal(size=(100, 40))[species] / 2 + rng.normal(size=truth.shape) / 2
    scores[:, 0] += truth[:, 7]
    classes = np.eye(100)[species]
    found = find_confusions(scores, truth, classes, 0, groups=species)
    assert (found[0].candidate, found[0].effect) == (7, pytest.approx(1, abs=0.3))
    assert sum(confusion is not None for confusion in found[1:]) <= 5
    assert all(find_confusions(scores[:, 1:6], truth[:, 1:6], classes, 0))


def test_a_confusion_is_found_where_the_truth_varies_within_groups():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(300), 4)
    truth = (rng.random((1200, 4)) < 0.4) * 1.0
    labels = np.where(rng.random((1200, 4)) < [0.5, 0, 0, 0], truth[:, [2]], flipped_by_group(truth, groups, rng))
    labels[rng.random(1200) < 0.2] = np.nan
    found = find_confusions(labels, truth, np.empty((1200, 0)), 0, groups=groups)[0]
    assert (found.candidate, found.effect) == (2, pytest.approx(0.5, abs=0.15))


def test_other_patients_are_no_shift():
    found = []
    for seed in range(20):
        groups, values, _, _ = patients([10] * 60, seed=seed)
        sides, by_side = (values[:300], values[300:]), (groups[:300], groups[300:])
        along = score_divergence(values[:300, 0], values[300:, 0], None, seed, by_side)
        found.append([divergence(*sides, seed, by_side).low, along.low])
    assert (np.array(found) > 0).sum(axis=0).max() <= 2
    assert divergence(*sides, 0).low > 0.5
    assert divergence(sides[0], sides[1] + 1, 0, by_side).low > 1
    assert score_divergence(values[:300, 0], values[300:, 0] + 4, None, 0, (by_side[0], None)).low > 1


def test_a_patient_in_both_sets_stays_in_one_fold():
    groups, values, _, _ = patients([2] * 100, width=200)
    found = divergence(values[::2], values[1::2], 0, (groups[::2], groups[1::2]))
    assert found.low < 0 < found.high
    assert divergence(values[::2], values[1::2], 0).high < 0  # each row's twin teaches the opposite side


def test_a_set_that_is_one_group_has_no_divergence():
    groups, values, _, _ = patients([50] + [5] * 10)
    by_side = groups[:50], groups[50:]
    assert np.isnan(divergence(values[:50], values[50:], 0, by_side).estimate)
    assert np.isnan(score_divergence(values[:50, 0], values[50:, 0], None, 0, by_side).estimate)


def test_scores_that_only_name_the_patient_leak_nothing():
    groups, _, truth, rng = patients([20] * 60, count=2)
    scores, codes = rng.normal(size=(60, 2))[groups], rng.integers(2, size=60)[groups]
    assert leakage(scores, truth, codes, 0) > 0.4
    assert leakage(scores, truth, codes, 0, groups) < 0.1
    assert np.isnan(leakage(scores, truth, groups, 0, groups))
