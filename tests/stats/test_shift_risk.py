import numpy as np
import pytest
from scipy.stats import wasserstein_distance

from cbm_audit.stats.shift_risk import _distances_moved, shift_risk


def scores(prevalence, rng, gap=4):
    labels = (rng.random(20_000) < prevalence) * 1.0
    return gap * labels + rng.normal(size=len(labels)), labels


@pytest.mark.parametrize("move", [0.5, 10, 100])
def test_without_labels_it_is_the_move_over_two_deviations_and_never_saturates(move):
    source = np.random.default_rng(0).normal(size=500)
    assert shift_risk(source, source + move, None) == pytest.approx(move / 2 / source.std())


def test_a_rarer_concept_is_no_risk():
    rng = np.random.default_rng(0)
    (source, labels), (target, _) = scores(0.5, rng), scores(0.1, rng)
    labels[::2] = np.nan
    assert shift_risk(source, target, labels) < 0.03
    assert shift_risk(source, target, None) == pytest.approx(0.4 * 4 / 2 / source.std(), abs=0.02)


def test_scores_that_collapse_to_the_middle_moved_half_the_gap_in_any_units():
    source, labels = scores(0.5, np.random.default_rng(0), gap=20)
    assert shift_risk(source, np.full(100, 10.0), labels) == pytest.approx(0.5, abs=0.01)
    assert shift_risk(1 - 3 * source, np.full(100, -29.0), labels) == pytest.approx(0.5, abs=0.01)


def test_a_concept_that_has_gone_silent_is_at_risk():
    """Its present rows moved the whole gap, and its absent rows stayed."""
    rng = np.random.default_rng(0)
    source, labels = scores(0.3, rng, gap=100)
    assert shift_risk(source, scores(0, rng)[0], labels) == pytest.approx(0.5, abs=0.02)


def test_a_set_has_not_moved_from_itself_however_rare_the_concept():
    source, labels = scores(0.005, np.random.default_rng(0))
    assert shift_risk(source, source, labels) == pytest.approx(0, abs=1e-6)


def test_the_distances_moved_add_up_to_scipys_wasserstein_distance():
    rng = np.random.default_rng(0)
    source, weights, target = np.sort(rng.normal(size=40)), rng.dirichlet(np.ones(40)), rng.integers(-2, 3, 17) * 1.0
    expected = wasserstein_distance(source, target, weights)
    assert weights @ _distances_moved(source, weights, target) == pytest.approx(expected)


def test_a_constant_source_gives_no_unit():
    assert np.isnan(shift_risk(np.full(30, 0.1), np.arange(30.0), None))
    assert np.isnan(shift_risk(np.full(30, 0.1), np.arange(30.0), np.arange(30.0) % 2))
