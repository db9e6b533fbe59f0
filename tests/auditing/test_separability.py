"""A concept that the class or another concept fixes passes only once something tells the two apart."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from support.planted import concepts_in_features, flip, named
from support.reviews import finish

from cbm_audit import Review, audit
from cbm_audit.stats.class_level import classes_in
from cbm_audit.stats.single_index import share_off_projection

RNG = np.random.default_rng(0)
CLASSES = np.arange(2000) % 40
TABLE = (RNG.random((40, 24)) < 0.5) * 1.0
TRUTH = pd.DataFrame(TABLE[CLASSES]).add_prefix("c")
SPLIT = np.repeat(["train", "test"], 1000)
SHOWN = 6  # the features show the first concepts themselves, and the others only through the class
VALUES = RNG.normal(size=(2000, 64)) + np.hstack([5 * TABLE[:, :SHOWN], RNG.normal(size=(40, 58)) * 0.7])[CLASSES]


def probes(rows):
    fits = (LogisticRegression().fit(VALUES[rows], TRUTH[name][rows]) for name in TRUTH)
    return pd.DataFrame(np.column_stack([fit.decision_function(VALUES) for fit in fits]), columns=TRUTH.columns)


def lookup(rows):
    classifier = LogisticRegression(max_iter=500).fit(VALUES[rows], CLASSES[rows])
    return pd.DataFrame(classifier.predict_proba(VALUES) @ TABLE[classifier.classes_], columns=TRUTH.columns)


def passes(report):
    return report.concepts.index[report.concepts["verdict"] == "faithful"].tolist()


@pytest.mark.parametrize("classes", [CLASSES, None], ids=["classes", "no classes"])
@pytest.mark.parametrize("make", [probes, lookup])
@pytest.mark.slow
def test_scores_alone_are_inseparable_and_activations_pass_only_honest_ones(make, classes):
    given = {"scores": make(SPLIT == "train"), "truth": TRUTH, "split": SPLIT, "classes": classes}
    alone = audit(**given)
    assert (passes(alone), set(alone.concepts["cause"][:SHOWN]), alone.summary["n_units"]) == ([], {"inseparable"}, 40)
    assert "No fault was found" in alone.concepts["reason"][0]
    assert "--activations" in alone.concepts["next_step"][0]
    assert passes(audit(VALUES, **given)) == (list(range(SHOWN)) if make is probes else [])


def test_test_classes_that_no_fit_saw_pass_only_what_carries_over():
    split = np.where(CLASSES < 20, "train", "test")
    given = {"truth": TRUTH, "split": split, "classes": CLASSES}
    honest = passes(audit(scores=probes(split == "train"), **given))
    assert len(honest) >= SHOWN - 1
    assert max(honest) < SHOWN
    assert set(passes(audit(scores=lookup(split == "train"), **given))) <= set(range(SHOWN))
    assert passes(audit(scores=lookup(SPLIT == "train"), **given | {"split": ["test"] * 2000})) == []


def test_a_lookup_is_noticed_in_its_scores_where_the_labels_are_too_noisy_to_show_the_classes():
    truth = pd.DataFrame(flip(TRUTH.to_numpy(), 0.02, RNG), columns=TRUTH.columns).iloc[:, :3]
    table = audit(scores=lookup(SPLIT == "train"), truth=truth, split=SPLIT).concepts[:3]
    assert set(table["cause"]) == {"inseparable"}
    assert table["next_step"][0].endswith("Audit it again with the classes.")


def test_a_review_of_class_level_labels_gives_the_tables_verdicts(tmp_path):
    classes = np.arange(1200) // 100
    truth = named(np.array([RNG.permutation(12) < 6 for _ in range(6)]).T[classes] * 1.0)
    scores = 5 * truth + RNG.normal(size=(12, 6))[classes] + RNG.normal(size=truth.shape)
    reviewed = finish(Review(tmp_path, scores=scores, classes=classes), truth)
    tabled = audit(scores=scores, truth=truth, classes=classes).concepts
    assert reviewed["verdict"].tolist() == tabled["verdict"].tolist() == ["at risk"] * 6
    assert audit(scores=scores, truth=tmp_path).concepts["verdict"].tolist() == ["at risk"] * 6


def test_twins_pass_once_images_part_them():
    _, truth, rng = concepts_in_features(count=1)
    twins = named(np.hstack([truth, truth]))
    parted = pd.concat([twins, named((rng.random((100, 2)) < 0.5) * 1.0)], ignore_index=True)
    scores = 5 * parted + rng.normal(size=parted.shape)
    before = audit(scores=scores[:600], truth=twins).concepts
    assert before[["cause", "inseparable_from"]].to_numpy().tolist() == [["inseparable", "b"], ["inseparable", "a"]]
    assert passes(audit(scores=scores, truth=parted)) == [0, 1]
    assert passes(audit(scores=scores.assign(b=scores["a"]), truth=parted)) == [0]


def test_classes_are_found_in_their_labels_and_not_in_those_of_single_images():
    found = classes_in(flip(TRUTH.to_numpy(), 0.003, RNG) == 1, None)
    assert pd.crosstab(found, CLASSES).to_numpy().max(axis=0).min() >= 44
    assert classes_in(RNG.random((2000, 8)) < 0.3, None) is None
    one_hot = np.array([np.hstack([np.eye(4)[value] for value in row]) for row in product(range(4), repeat=4)])
    assert classes_in(np.repeat(one_hot, 8, axis=0) == 1, None) is None
    assert classes_in(TRUTH.to_numpy() == 1, groups=CLASSES) is None  # each patient's own labels


def test_a_projection_is_recognised_on_any_scale():
    projected = VALUES @ RNG.normal(size=(64, 1)) / 10
    scores = np.hstack([projected, expit(3 * projected), -np.exp(projected), np.abs(projected), 0 * projected])
    shares = share_off_projection(VALUES, scores, CLASSES)
    assert (shares[:3] < 0.002).all()
    assert shares[3] > 0.5
    assert np.isnan(shares[4])
    assert np.isnan(share_off_projection(VALUES[:200], scores[:200], CLASSES[:200])).all()


EXACT_LOOKUP = TRUTH + 0.1 * RNG.normal(size=TRUTH.shape)


@pytest.mark.parametrize(
    "classes", [np.where(SPLIT == "train", CLASSES, None), CLASSES % 2], ids=["training rows only", "coarse"]
)
def test_classes_that_are_given_in_part_are_completed_from_the_labels(classes):
    report = audit(scores=EXACT_LOOKUP, truth=TRUTH, classes=classes, split=SPLIT)
    assert set(report.concepts["cause"]) == {"inseparable"}


def test_a_few_training_rows_do_not_make_the_other_classes_new():
    rows = np.r_[0:3, 1000:2000]
    scores, truth = (table.iloc[rows].reset_index(drop=True) for table in (EXACT_LOOKUP, TRUTH))
    assert not passes(audit(scores=scores, truth=truth, classes=CLASSES[rows], split=SPLIT[rows]))


def test_classes_are_found_in_a_dozen_concepts_and_their_negations():
    labels = TABLE[CLASSES, :12] > 0
    found = classes_in(np.hstack([labels, ~labels]), None)
    assert found.max() + 1 == len(np.unique(labels, axis=0))
