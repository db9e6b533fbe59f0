import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_curve

from cbm_audit import InputError
from cbm_audit.core.seeds import sample_by_id
from cbm_audit.core.thresholds import best_thresholds, parse_rule, presence, two_modes


def test_the_best_threshold_reaches_the_best_point_of_the_roc_curve():
    rng = np.random.default_rng(0)
    truth = (rng.random((300, 1)) < 0.2).astype(float)
    scores = np.round(truth + rng.normal(size=truth.shape), 1)
    false_alarms, hits, _ = roc_curve(truth, scores)
    found = balanced_accuracy_score(truth, scores > best_thresholds(scores, truth))
    assert found == pytest.approx(((hits + 1 - false_alarms) / 2).max())


@pytest.mark.parametrize(("rule", "present"), [("median", 50), ("prevalence:0.2", 20), (89.5, 10), ("fixed:89.5", 10)])
def test_rules(rule, present):
    scores = np.append(np.arange(100.0), np.nan)[:, None]
    labels = presence(scores, parse_rule(rule).thresholds(scores, scores))
    assert np.nansum(labels) == present
    assert np.isnan(labels[-1])


@pytest.mark.parametrize("rule", ["mean", "prevalence:30", "nan", True])
def test_a_bad_rule_lists_the_good_ones(rule):
    with pytest.raises(InputError, match="median"):
        parse_rule(rule)


def test_two_modes_against_closed_forms():
    rng = np.random.default_rng(0)
    normal = rng.normal(size=20_000)
    cuts, separation = two_modes(np.column_stack([normal, normal + 10 * (rng.random(20_000) < 0.3)]))
    assert separation == pytest.approx([2 / np.pi, 21 / 22], abs=0.01)
    assert cuts[1] == pytest.approx(5, abs=1)


def test_samples_by_id_are_nested_and_ignore_order():
    ids = [f"image{number}" for number in range(50)]
    small, large = (
        {order[row] for row in sample_by_id(order, count, "x")} for order, count in ((ids, 10), (ids[::-1], 20))
    )
    assert len(small) == 10
    assert small < large
