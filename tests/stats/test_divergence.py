import numpy as np
import pytest
from scipy.stats import norm

from cbm_audit import InputError, domain_divergence
from cbm_audit.stats.divergence import score_divergence


def closed_form(distance):
    return 2 * (1 - 2 * norm.cdf(-distance / 2))


@pytest.mark.parametrize("distance", [0.5, 1, 2, 4])
@pytest.mark.parametrize("sizes", [(3000, 3000), (6000, 600)])
def test_two_gaussians(distance, sizes):
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(8, 8)) / 3 + np.eye(8)
    source, target = (rng.normal(size=(size, 8)) for size in sizes)
    target[:, 0] += distance
    found = domain_divergence(source @ mixing, target @ mixing)
    assert found.estimate == pytest.approx(closed_form(distance), abs=0.12)
    assert found.low < closed_form(distance) < found.high < found.low + 0.3
    along = score_divergence(source[:, 0], target[:, 0], None, 0)
    assert along.low < closed_form(distance) < along.high


@pytest.mark.parametrize("sizes", [(200, 200), (100, 1000), (1000, 100)])
def test_one_distribution_is_near_zero_and_covered(sizes):
    rng = np.random.default_rng(0)
    found = [domain_divergence(*(rng.normal(size=(size, 40)) for size in sizes), seed=seed) for seed in range(25)]
    assert np.mean([f.estimate for f in found]) == pytest.approx(0, abs=0.07)
    assert sum(f.low < 0 < f.high for f in found) >= 23


def test_a_set_against_itself_and_rows_drawn_with_replacement():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 100))
    assert domain_divergence(values, values).estimate == pytest.approx(0, abs=0.02)
    found = domain_divergence(values[rng.integers(30, size=300)], values[30:])
    assert found.high - found.low > 0.7


def test_a_rarer_concept_has_not_shifted():
    rng = np.random.default_rng(0)
    labels = (rng.random(2000) < 0.5) * 1.0
    source = 6 * labels + rng.normal(size=2000)
    target = 6 * (rng.random(2000) < 0.1) + rng.normal(size=2000)
    assert score_divergence(source, target, None, 0).estimate == pytest.approx(0.8, abs=0.1)
    assert score_divergence(source, target, labels, 0).estimate == pytest.approx(0, abs=0.1)


def test_bad_inputs_name_both_sizes():
    with pytest.raises(InputError, match=r"source \(3 features\) and target \(4\)"):
        domain_divergence(np.eye(20, 3), np.eye(20, 4))
    with pytest.raises(InputError, match="has 3 rows"):
        domain_divergence(np.eye(3), np.eye(20, 3))
