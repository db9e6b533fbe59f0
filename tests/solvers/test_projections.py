import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC, LinearSVC
from support.planted import concepts_in_features, flip

from cbm_audit.solvers import classifiers
from cbm_audit.solvers.basis import Basis, overall_spread
from cbm_audit.solvers.concept_vectors import concept_vector
from cbm_audit.solvers.cos_cubed import cos_cubed, fit_cos_cubed
from cbm_audit.solvers.ridge import PENALTIES, fit_ridge_leaving_one_out
from cbm_audit.stats.agreement import cosines

VALUES, TRUTH, RNG = concepts_in_features(rows=300, width=10, count=2, strength=0.6)
VALUES = VALUES * RNG.uniform(0.5, 3, 10) + 5


def test_a_concept_vector_is_the_signed_distance_of_a_linear_svm():
    present, spread = TRUTH[:, 0] == 1, overall_spread(VALUES)
    reference = SVC(kernel="linear", C=0.1).fit(VALUES / spread, present)
    expected = reference.decision_function(VALUES / spread) * spread / np.linalg.norm(reference.coef_)
    np.testing.assert_allclose(
        concept_vector(VALUES[present], VALUES[~present], 0.1)(VALUES)[:, 0], expected, atol=0.02
    )


@pytest.mark.parametrize("rows", [300, 8])
def test_logistic_fits_with_unknown_labels_and_a_positive_weight(rows):
    values, targets = VALUES[:rows], TRUTH[:rows].copy()
    targets[:4, 1] = [np.nan, np.nan, 0, 1]
    layer = classifiers.fit_logistic(values, targets, l2=0.01, positive_weight=2)
    reference = LogisticRegression(C=1 / (0.01 * (rows - 2)), tol=1e-8).fit(
        scale(values)[2:], targets[2:, 1], 1 + targets[2:, 1]
    )
    np.testing.assert_allclose(layer(values)[:, 1], reference.decision_function(scale(values)), atol=0.02)


def test_soft_labels_are_weighted_copies_and_constant_labels_get_no_direction():
    soft = 0.1 + 0.7 * TRUTH[:, 0]
    layer = classifiers.fit_logistic(VALUES, np.column_stack([soft, 0 * soft]), l2=0.01)
    reference = LogisticRegression(C=1 / 3, tol=1e-8).fit(
        np.tile(scale(VALUES), (2, 1)), np.repeat([1, 0], 300), np.append(soft, 1 - soft)
    )
    np.testing.assert_allclose(layer(VALUES)[:, 0], reference.decision_function(scale(VALUES)), atol=0.01)
    assert not layer.weights[1].any()
    assert layer.bias[1] < -5


def test_the_reference_direction_is_a_squared_hinge_svm():
    centred = (VALUES - VALUES.mean(axis=0)) / overall_spread(VALUES)
    reference = LinearSVC(C=0.1, intercept_scaling=30, tol=1e-8).fit(centred, TRUTH[:, 0])
    assert cosines(classifiers.fit_reference(VALUES, TRUTH).weights[:1], reference.coef_) > 0.9999


def test_the_modified_huber_fit_is_scikit_learns():
    reference = SGDClassifier("modified_huber", alpha=0.1, max_iter=1500, tol=None, random_state=0).fit(
        scale(VALUES), TRUTH[:, 0]
    )
    layer = classifiers.fit_classifiers(Basis.of(VALUES), TRUTH, classifiers.modified_huber, 0.1)
    np.testing.assert_allclose(layer(VALUES)[:, 0], reference.decision_function(scale(VALUES)), atol=0.02)


def test_cos_cubed_does_as_well_as_adam():
    values, truth, rng = concepts_in_features(rows=1500, width=10, count=2)
    targets = np.exp(truth + values[:, :2] / 2) + rng.normal(size=truth.shape)
    a, t = torch.tensor(values), torch.tensor(targets)

    def similarity(weights, rows):
        cubes = [(x - x.mean(dim=0)) ** 3 for x in (a[rows] @ weights.T, t[rows])]
        return torch.nn.functional.cosine_similarity(*cubes, dim=0)

    weights = torch.full((2, 10), 0.1, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.Adam([weights], lr=0.01)
    for _ in range(400):
        optimiser.zero_grad()
        (-similarity(weights, slice(1000)).sum()).backward()
        optimiser.step()
    layer, found = fit_cos_cubed(values[:1000], targets[:1000], values[1000:], targets[1000:])
    held_out = slice(1000, None)
    np.testing.assert_allclose(found, similarity(torch.tensor(layer.weights), held_out), atol=1e-4)
    np.testing.assert_allclose(found, cos_cubed(layer(values[1000:]), targets[1000:]), atol=1e-4)
    assert (found >= similarity(weights, held_out).detach().numpy() - 0.005).all()
    assert found.min() > 0.25
    np.testing.assert_allclose(layer(values[:1000]).std(axis=0), 1, atol=1e-4)


def test_ridge_is_scikit_learns_at_the_best_leave_one_out_penalty():
    from sklearn.linear_model import RidgeCV

    labels = flip(TRUTH[:, :1], 0.2, RNG)
    penalty = RidgeCV(PENALTIES * 300).fit(scale(VALUES), labels).alpha_
    fit, centred = fit_ridge_leaving_one_out(VALUES, labels), labels[:, 0] - labels.mean()
    np.testing.assert_allclose(
        fit.layer(VALUES)[:, 0], Ridge(penalty).fit(scale(VALUES), centred).predict(scale(VALUES)), atol=1e-4
    )
    without_first = Ridge(penalty, fit_intercept=False).fit(scale(VALUES)[1:], centred[1:])
    assert fit.out_of_fold[0, 0] == pytest.approx(without_first.predict(scale(VALUES)[:1])[0], abs=1e-4)
