import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from cbm_audit import InputError, fit_head
from cbm_audit.solvers.elastic_net import HeadProblem


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(300, 12)) @ (np.eye(12) + rng.normal(size=(12, 12)) / 4)
    classes = (scores[:, :4] + rng.gumbel(size=(300, 4))).argmax(axis=1)
    return scores * rng.uniform(0.01, 100, 12) + 500, classes


@pytest.mark.parametrize(("lam", "l1_ratio"), [(7e-4, 0.99), (0.03, 0.99), (0.03, 0.5), (0.01, 0)])
@pytest.mark.slow
def test_the_head_is_scikit_learns_optimum(data, lam, l1_ratio):
    scores, classes = data
    scaler = StandardScaler().fit(scores)
    reference = LogisticRegression(
        solver="saga", l1_ratio=l1_ratio, C=1 / (lam * 300), tol=1e-9, max_iter=50_000, random_state=0
    )
    if reference.get_params().get("penalty") == "l2":  # before 1.8, scikit-learn would then ignore l1_ratio
        reference.set_params(penalty="elasticnet")
    reference.fit(scaler.transform(scores), classes)
    head = fit_head(scores, classes, lam=lam, l1_ratio=l1_ratio)
    assert head.converged
    assert np.abs(reference.coef_).max() > 0.3
    logits = scores @ head.weights.T + head.bias
    expected = reference.decision_function(scaler.transform(scores))
    np.testing.assert_allclose(logits - logits[:, :1], expected - expected[:, :1], atol=0.01)
    if lam > 0.02:
        np.testing.assert_array_equal(head.weights == 0, reference.coef_ == 0)


@pytest.mark.parametrize("nec", [2, 6])
def test_a_path_reaches_the_wanted_sparsity(data, nec):
    head = fit_head(*data, nec=nec)
    assert head.nec == pytest.approx(nec, rel=0.1)
    np.testing.assert_allclose(head.weights, fit_head(*data, lam=head.lam).weights, atol=0.01)


def test_named_classes_constant_scores_and_unknown_rows():
    scores = np.column_stack([np.arange(40.0), np.full(40, 0.1)])
    head = fit_head(scores, ["10"] * 19 + [None] + ["9"] * 20)
    assert head.classes == ["9", "10"]
    assert fit_head(scores, [10] * 20 + [9] * 20).classes == [9, 10]
    assert head.weights[0, 0] > 0 > head.weights[1, 0]
    assert (head.weights[:, 1] == 0).all()


def test_one_class_is_refused():
    with pytest.raises(InputError, match="at least two"):
        fit_head(np.eye(4), [1] * 4)


@pytest.mark.parametrize("separation", [0.1, 5])
def test_a_large_problem_starts_nearer_and_ends_at_the_same_optimum(separation):
    rng = np.random.default_rng(0)
    codes = np.sort(rng.choice(5, 6000, p=[0.7, 0.2, 0.05, 0.04, 0.01]))
    scores = StandardScaler().fit_transform(rng.normal(size=(6000, 8)) + separation * rng.normal(size=(5, 8))[codes])
    expected = LogisticRegression(C=1 / (0.01 * 6000), tol=1e-9).fit(scores, codes).coef_
    np.testing.assert_allclose(fit_head(scores, codes, lam=0.01, l1_ratio=0).weights, expected, atol=3e-3)
    warm = HeadProblem(scores, codes, 5, 0).warm_start(0.01)[:, :-1]
    assert np.linalg.norm(warm - expected) < np.linalg.norm(expected) / 2
