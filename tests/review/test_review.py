import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score
from support.planted import concepts_in_features, named
from support.reviews import answered, finish

from cbm_audit import InputError, Review, audit, compare, fit_head, load_model, repair
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.linear import Linear
from cbm_audit.stats.ranks import Ranking
from cbm_audit.storage.review_file import FORMAT_VERSION

RNG = np.random.default_rng(0)
IDS = [f"image{row}" for row in range(3000)]
TRUTH = pd.DataFrame(
    (RNG.random((3000, 4)) < [0.3, 0.3, 0.02, 0.3]) * 1.0, IDS, ["good", "useless", "rare useless", "inverted"]
)
SCORES = TRUTH * [6, 0, 0, -6] + RNG.normal(size=TRUTH.shape)


def test_few_answers_settle_clear_concepts(tmp_path):
    table = finish(Review(tmp_path, scores=SCORES), TRUTH)
    assert table["verdict"].tolist() == ["faithful", "unfaithful", "unfaithful", "unfaithful"]
    assert table.loc["inverted", "cause"] == "inverted"
    assert table["n_truth"].max() <= 96
    assert table.loc["rare useless", "n_truth"] <= 48


def test_weighted_auroc_matches_scikit_learn():
    scores, present, weights = RNG.integers(8, size=60) * 1.0, RNG.random(60) < 0.4, RNG.random(60)
    expected = roc_auc_score(present, scores, sample_weight=weights)
    assert Ranking(scores).auroc(present, weights) == pytest.approx(expected)


@pytest.mark.slow
def test_estimates_allow_for_the_draws_chances_and_intervals_cover(tmp_path):
    rng = np.random.default_rng(1)
    truth = pd.DataFrame((rng.random((2000, 40)) < 0.2) * 1.0, columns=[f"c{k}" for k in range(40)])
    scores = 1.2 * truth + rng.normal(size=truth.shape)
    table = finish(Review(tmp_path, scores=scores), truth)
    for name, measure in (("auroc", roc_auc_score), ("average_precision", average_precision_score)):
        full = pd.Series({concept: measure(truth[concept], scores[concept]) for concept in truth})
        assert ((table[f"{name}_low"] <= full) & (full <= table[f"{name}_high"])).mean() >= 0.92
        assert table[name].mean() == pytest.approx(full.mean(), abs=0.06)
    assert (table["n_model_positives"] / table["n_model_truth"]).mean() > 0.25  # uniform draws would give 0.2
    with closing(sqlite3.connect(tmp_path / "review.sqlite")) as database:
        stood_for = database.execute(
            "SELECT SUM(1 / chance) FROM draws WHERE purpose = 'new' GROUP BY concept"
        ).fetchall()
    assert np.ravel(stood_for) == pytest.approx(2000)


def test_a_rare_concept_is_right_when_it_fires_before_it_is_certified(tmp_path):
    truth = pd.DataFrame({"rare": np.arange(3000) < 90}) * 1.0
    review = Review(tmp_path, scores=8 * truth + np.random.default_rng(0).normal(size=(3000, 1)))
    for _ in range(7):
        review.answer(answered(review.questions(), truth))
    row = review.report().concepts.iloc[0]
    assert (row["verdict"], row["cause"]) == ("at risk", "few_labels")
    assert "right when it fires" in row["reason"]
    assert row["missed_high"] > 0.2


def test_a_perfect_score_of_a_very_rare_concept_is_not_refuted(tmp_path):
    truth = pd.DataFrame(np.tile(np.arange(10_000)[:, None] < 10, 8) * 1.0).add_prefix("c")
    review = Review(tmp_path, scores=10 * truth + np.random.default_rng(0).normal(size=truth.shape))
    for _ in range(2):
        review.answer(answered(review.questions(), truth))
    assert set(review.report().concepts["cause"]) == {"few_labels"}


def test_a_score_that_reads_the_class_is_caught_when_classes_are_given(tmp_path):
    rng = np.random.default_rng(0)
    classes = rng.random(3000) < 0.4
    truth = pd.DataFrame({"a": rng.random(3000) < np.where(classes, 0.8, 0.01)}) * 1.0
    scores = pd.DataFrame({"a": 8 * classes + rng.normal(size=3000)})
    row = finish(Review(tmp_path, scores=scores, classes=classes), truth).loc["a"]
    assert roc_auc_score(truth, scores) > 0.9
    assert (row["verdict"] != "faithful", row["rival"]) == (True, "class")


def test_a_score_that_never_crosses_its_threshold_does_not_pass(tmp_path):
    model = ConceptModel(["good"], (Linear(np.eye(1), np.zeros(1)),), np.array([99.0]))
    row = finish(Review(tmp_path, activations=SCORES[["good"]], model=model), TRUTH).loc["good"]
    assert (row["verdict"], row["cause"], row["balanced_accuracy"]) == ("at risk", "threshold", 0.5)
    assert np.isnan(row["precision_high"])


def test_only_held_out_rows_of_the_most_relied_on_concepts_are_asked_about(tmp_path):
    split = np.where(np.arange(3000) < 2000, "train", "test")
    questions = Review(tmp_path, scores=SCORES, split=split, classes=TRUTH["inverted"], top=1).questions()
    assert set(questions["concept"]) == {"inverted"}
    assert set(questions["id"]) <= set(IDS[2000:])


def test_bare_activations_take_the_ids_of_the_scores(tmp_path):
    assert set(Review(tmp_path, scores=SCORES, activations=np.ones((3000, 2))).questions()["id"]) <= set(IDS)


def test_a_review_continues_from_its_folder_and_refuses_other_scores(tmp_path):
    first = Review(tmp_path, scores=SCORES)
    questions = first.questions()
    first.answer(answered(questions[:30], TRUTH))
    assert Review(tmp_path).questions()[24:].values.tolist() == questions[30:].values.tolist()
    assert Review(tmp_path, scores=SCORES[::-1]).report().concepts["n_truth"].tolist() == [24, 6, 0, 0]
    with pytest.raises(InputError, match="holds a review of other scores"):
        Review(tmp_path, scores=-SCORES)
    with pytest.raises(InputError, match="no such review"):
        Review(tmp_path / "typo")


@pytest.mark.parametrize(
    ("change", "message"),
    [({"present": 2}, "Give 1, 0, or NaN"), ({"id": "image9999"}, "wasn't asked for"), ({"present": "no"}, "is 'no'")],
)
def test_a_bad_answer_saves_nothing(tmp_path, change, message):
    review = Review(tmp_path, scores=SCORES)
    answers = answered(review.questions(), TRUTH)
    with pytest.raises(InputError, match=message):
        review.answer(pd.concat([answers[:-1], answers[-1:].assign(**change)]))
    assert review.report().concepts["n_truth"].sum() == 0


def test_cant_tell_is_no_answer_and_too_many_stop_a_pass(tmp_path):
    unsure = TRUTH.mask(RNG.random(TRUTH.shape) < 0.5)
    row = finish(Review(tmp_path / "half", scores=SCORES[["good"]]), unsure).loc["good"]
    assert (row["verdict"], row["cause"]) == ("at risk", "few_labels")
    assert "can't tell" in row["reason"]
    nothing = finish(Review(tmp_path / "all", scores=SCORES), TRUTH * np.nan)
    assert set(nothing["verdict"]) == {"not measurable"}


def test_an_audit_takes_a_review_with_its_weights_and_never_as_a_uniform_sample(tmp_path):
    table = finish(Review(tmp_path, scores=SCORES), TRUTH)
    report = audit(RNG.normal(size=(3000, 4)), scores=SCORES[::-1], truth=tmp_path, surrogate=TRUTH.to_numpy())
    assert report.concepts["auroc"].tolist() == pytest.approx(table["auroc"].tolist(), nan_ok=True)
    assert "not a review" in report.skipped["label_agreement"]
    assert "agreement" not in report.concepts
    with pytest.raises(InputError, match="drawn from images that scores lacks"):
        audit(scores=SCORES[:100], truth=tmp_path)


def test_the_loop_of_review_repair_and_a_second_review(tmp_path):
    values, truth, rng = concepts_in_features(rows=2000, width=12, count=3, strength=2)
    truth, classes = named(truth), (truth[:, 0] + 2 * truth[:, 1]).astype(int)
    layer = Linear(rng.normal(size=(3, 12)), np.zeros(3))
    head = fit_head(layer(values), classes)
    model = ConceptModel(list("abc"), (layer,), np.full(3, np.nan)).with_head(head, list("0123"))
    before = Review(tmp_path / "first", activations=values, model=model)
    assert "faithful" not in set(finish(before, truth)["verdict"])

    repair(values, truth=tmp_path / "first", model=model).save(tmp_path / "mended.safetensors")
    mended = load_model(tmp_path / "mended.safetensors")
    assert (mended.evaluation["auroc_after"] > 0.85).all()
    assert (mended.logits(values).shape, mended.concept_names) == ((2000, 4), list("abc"))
    assert set(audit(values, model=mended, truth=tmp_path / "first").concepts["verdict"]) == {"not measurable"}

    after = Review(tmp_path / "second", activations=values, model=mended)
    assert set(finish(after, truth)["verdict"]) == {"faithful"}
    assert "no record of its training rows" in str(after.report().warnings)  # the repair recorded only its own
    apart = compare({"before": before.report(), "after": after.report()}).table
    on_the_second = audit(values, model=model, truth=tmp_path / "second")
    paired = compare({"before": on_the_second, "after": after.report()}).table
    assert (apart["paired"][1], paired["paired"][1]) == (False, True)
    assert min(apart["auroc_gain_low"][1], paired["auroc_gain_low"][1]) > 0.1


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_review_of_each_format_version_opens(tmp_path, version):
    shutil.copy(Path(__file__).parents[1] / f"fixtures/review_v{version}.sqlite", tmp_path / "review.sqlite")
    table = Review(tmp_path).report().concepts
    assert table[["concept", "n_truth", "n_unsure"]].values.tolist() == [["fur", 23, 1], ["Flügel", 0, 0]]
    assert table["auroc"][0] == 1


def test_a_later_or_damaged_file_is_refused_and_kept(tmp_path):
    Review(tmp_path, scores=SCORES)
    file = tmp_path / "review.sqlite"
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="later release"):
        Review(tmp_path)
    file.write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match="can't be used as a review"):
        Review(tmp_path, scores=SCORES)
    assert file.read_bytes() == b"not a database" * 100
