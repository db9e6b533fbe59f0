"""What must not change a result: the order of rows and columns, a score's scale, the seed, and a few stray labels."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata
from sklearn.metrics import average_precision_score, roc_auc_score
from support.planted import concepts_in_features, flip, named

from cbm_audit import audit, fit_model, repair
from cbm_audit.stats.class_level import class_level_weight, independent_clusters
from cbm_audit.stats.ranks import Ranking
from cbm_audit.stats.rivals import stratified_auroc

# A head reads the scores' values, and so does their correlation with another direction's.
DEPEND_ON_SCALE = ["reliance", "harm", "classes_affected", "score_correlation"]


def world(seed):
    """Concepts of every quality, some of which read a companion."""
    values, truth, rng = concepts_in_features(rows=300, width=12, count=6, strength=0.6, seed=seed)
    truth[:, 1] = flip(truth[:, 0], 0.15, rng)
    scores = truth[:, [0, 0, 2, 3, 4, 5]] * [4, 4, 2, 1, 0, 3] + rng.normal(size=truth.shape)
    tables = {"scores": named(scores), "truth": named(truth), "surrogate": named(flip(truth, 0.2, rng))}
    return {"activations": values, "classes": (truth[:, 2] + 2 * truth[:, 5]).astype(int), **tables}, rng


def shuffled(given, rng):
    rows = rng.permutation(300)
    return {
        name: part[rows]
        if isinstance(part, np.ndarray)
        else part.iloc[rows].reset_index(drop=True).sample(frac=1, axis=1, random_state=rng)
        for name, part in given.items()
    }


def by_name(table):
    return table.set_index("concept").sort_index()


@pytest.mark.parametrize("left_out", [(), ("activations", "surrogate")])
def test_the_order_of_rows_and_columns_changes_nothing(left_out):
    given, rng = world(len(left_out))
    given = {name: part for name, part in given.items() if name not in left_out}
    first, second = audit(**given), audit(**shuffled(given, rng))
    pd.testing.assert_frame_equal(by_name(first.concepts), by_name(second.concepts), atol=2e-3)
    assert first.summary["acc_head"] == second.summary["acc_head"]


def test_nor_does_it_change_a_fit_or_a_repair():
    given, rng = world(1)

    def scores(inputs):
        model = fit_model(inputs["activations"], inputs["surrogate"], method="pcbm", examples=30)
        repaired = repair(inputs["activations"], truth=inputs["truth"], model=model)
        return pd.DataFrame(repaired.concept_scores(given["activations"]), columns=repaired.concept_names).sort_index(
            axis=1
        )

    pd.testing.assert_frame_equal(scores(given), scores(shuffled(given, rng)), atol=1e-4)


@pytest.mark.parametrize("transform", [lambda z: np.exp(2 * z), rankdata], ids=["exp", "ranks"])
def test_only_the_order_of_a_scores_values_counts(transform):
    given, _ = world(2)
    del given["surrogate"]
    tables = [
        audit(**given | {"scores": scores}).concepts for scores in (given["scores"], given["scores"].apply(transform))
    ]
    assert "reads_concept" in set(tables[0]["cause"])
    pd.testing.assert_frame_equal(*(table.drop(columns=DEPEND_ON_SCALE) for table in tables))


@pytest.fixture(scope="module")
def species():
    """Labels of 60 classes, and scores that err by class too."""
    rng, classes = np.random.default_rng(0), np.repeat(np.arange(60), 25)
    truth = (rng.random((60, 80)) < rng.uniform(0.15, 0.5, 80))[classes] * 1.0
    scores = truth * rng.uniform(0.5, 6, 80) + rng.normal(size=(60, 80))[classes] + rng.normal(size=truth.shape)
    given = {"scores": scores, "truth": truth, "classes": classes}
    return given, audit(**given).concepts


@pytest.mark.parametrize("changed", ["classes", "truth", "seed"])
@pytest.mark.slow
def test_a_few_stray_labels_or_another_seed_change_next_to_nothing(species, changed):
    (given, before), rng = species, np.random.default_rng(1)
    other = {
        "classes": np.where(rng.random(1500) < 0.003, rng.integers(60, size=1500), given["classes"]),
        "truth": flip(given["truth"], 0.003, rng),
        "seed": 1,
    }
    report = audit(**given | {changed: other[changed]})
    assert (report.concepts["verdict"] != before["verdict"]).mean() <= 0.05
    widths = [(table["auroc_high"] - table["auroc_low"]).median() for table in (before, report.concepts)]
    assert (report.summary["unit"], widths[1]) == ("class", pytest.approx(widths[0], rel=0.15))


def test_dependence_within_classes_is_a_degree(species):
    given, rng = species[0], np.random.default_rng(2)
    degrees = [class_level_weight(flip(given["truth"], rate, rng), given["classes"]) for rate in (0, 0.1, 0.17, 0.4)]
    assert degrees[0] == 1 > degrees[1] > degrees[2] > degrees[3] == 0
    counts = [len(set(independent_clusters(given["classes"], None, degree))) for degree in degrees[:3]]
    assert counts[0] == 60 < counts[1] < counts[2] < 1500


def test_statistics_with_ties_and_weights_match_scikit_learn():
    rng = np.random.default_rng(0)
    scores, present, weights = rng.integers(8, size=90) * 1.0, rng.random(90) < 0.4, rng.integers(1, 4, size=90)
    assert Ranking(scores).average_precision(present, np.ones(90)) == pytest.approx(
        average_precision_score(present, scores)
    )
    one_stratum = stratified_auroc(scores, present * 1.0, np.zeros(90, dtype=int), weights=weights).auroc.value
    assert one_stratum == pytest.approx(roc_auc_score(present, scores, sample_weight=weights))
    strata = rng.integers(3, size=90)
    repeated = stratified_auroc(*(np.repeat(part, weights) for part in (scores, present * 1.0, strata))).auroc.value
    assert stratified_auroc(scores, present * 1.0, strata, weights=weights).auroc.value == pytest.approx(repeated)
