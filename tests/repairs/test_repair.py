import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from support import layouts
from support.planted import concepts_in_features, first_rows, named

from cbm_audit import InputError, audit, label_sheet, load_model, repair, repair_shift
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.repairs.evaluation import in_words
from cbm_audit.review.sheet import draw_rows, what_it_detects
from cbm_audit.solvers import stacking
from cbm_audit.solvers.linear import Linear
from cbm_audit.stats.agreement import score_correlations


def test_a_few_true_labels_undo_a_confusion(tmp_path):
    values, truth, rng = concepts_in_features(rows=3000, width=200, count=6, strength=0.3)
    confused = np.where(rng.random(truth.shape) < 0.5, np.roll(truth, 1, axis=1), truth)[:2000]
    model = repair(values[:2000], named(confused), first_rows(truth[:2000], 80), classes=truth[:2000, 0])
    scores, table = model.concept_scores(values[2000:]), model.evaluation
    fresh = roc_auc_score(truth[2000:], scores)
    assert fresh > table["auroc_before"].mean() + 0.06
    assert table["auroc_after"].mean() == pytest.approx(fresh, abs=0.03)
    assert balanced_accuracy_score(truth[2000:].ravel(), scores.ravel() > 0) > 0.85
    assert (model.logits(values[2000:]).argmax(axis=1) == truth[2000:, 0]).mean() > 0.85
    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.logits(values), model.logits(values))
    pd.testing.assert_frame_equal(loaded.evaluation, table)


def test_a_useless_labeller_costs_little_and_a_good_one_is_kept():
    from sklearn.linear_model import RidgeCV

    values, truth, rng = concepts_in_features(rows=3000, width=100, count=10, strength=0.3)
    known = first_rows(truth[:2000], 60)

    def score(labels):
        return roc_auc_score(truth[2000:], repair(values[:2000], labels, known).concept_scores(values[2000:]))

    def baseline(rows):
        return roc_auc_score(
            truth[2000:], RidgeCV(np.geomspace(1, 1e4, 9)).fit(values[:rows], truth[:rows]).predict(values[2000:])
        )

    assert score(rng.random((2000, 10)) < 0.5) > baseline(60) - 0.015
    assert score(truth[:2000]) > baseline(2000) - 0.015 > baseline(60)


@pytest.mark.parametrize("rows", [60, 600])
def test_scattered_unknown_labels_give_what_a_fit_for_each_concept_gives(monkeypatch, rows):
    values, truth, rng = concepts_in_features(rows=3000, width=100, count=10, strength=0.3)
    confused = np.where(rng.random(truth.shape) < 0.5, np.roll(truth, 1, axis=1), truth)[:2000]
    labels, known = (np.where(rng.random((2000, 10)) < 0.08, np.nan, part) for part in (confused, truth[:2000]))

    def scores():
        return repair(values[:2000], labels, first_rows(known, rows)).concept_scores(values[2000:])

    together = scores()
    monkeypatch.setattr(stacking, "_NEARLY_COMPLETE", 1.1)
    apart = scores()
    assert not np.array_equal(together, apart)
    assert score_correlations(together, apart).min() > 0.97
    assert roc_auc_score(truth[2000:], together) == pytest.approx(roc_auc_score(truth[2000:], apart), abs=0.005)


def test_pure_noise_shows_no_gain_and_cannot_pass_on_its_own_labels():
    rng = np.random.default_rng(0)
    values, (labels, truth) = rng.normal(size=(500, 300)), (rng.random((2, 500, 8)) < 0.5) * 1.0
    model = repair(values, labels, first_rows(truth, 100))
    assert model.evaluation["auroc_after"].mean() == pytest.approx(0.5, abs=0.06)
    assert "No gain can be shown" in in_words(model.evaluation)
    report = audit(values, model=model, truth=first_rows(truth, 100))
    assert set(report.concepts["verdict"]) == {"not measurable"}
    assert "fitted on the true labels of 100" in report.warnings[0]


def test_concepts_that_lack_one_kind_of_label():
    values, truth, _ = concepts_in_features(count=3)
    model = repair(values, named(truth)[["a", "b"]], named(first_rows(truth, 100))[["b", "c"]])
    assert model.evaluation["outcome"].tolist() == ["not measured", "no gain shown", "not measured"]
    assert model.evaluation["repaired"].tolist() == [False, True, True]
    assert roc_auc_score(truth, model.concept_scores(values)) > 0.97
    with pytest.raises(InputError, match="at least 10"):
        repair(values, truth, first_rows(truth, 4))


def test_a_split_keeps_test_labels_out_of_the_repair():
    values, truth, _ = concepts_in_features()
    split, other = np.repeat(["train", "test"], 300), np.vstack([truth[:300], 1 - truth[300:]])
    models = [repair(values, truth, known, split=split) for known in (truth, other)]
    np.testing.assert_array_equal(models[0].directions, models[1].directions)
    assert models[1].evaluation["auroc_after"].max() < 0.05


def shifted(prevalence, offset):
    rng = np.random.default_rng(0)
    labels, truth = (rng.random((600, 2)) < 0.5) * 1.0, (rng.random((3000, 2)) < prevalence) * 1.0
    model = ConceptModel(["a", "b"], (Linear(np.eye(2), np.full(2, -3.0)),), np.zeros(2), Linear(np.eye(2), np.ones(2)))
    return (
        model,
        6 * labels + rng.normal(size=labels.shape),
        labels,
        6 * truth + rng.normal(size=truth.shape) + [offset, 0],
        truth,
    )


def test_shift_repair_moves_only_the_shifted_threshold_and_keeps_the_logits():
    model, source, labels, target, truth = shifted(0.25, 5)
    mended = repair_shift(model, source, target, auxiliary_labels=labels, truth=truth)
    assert ((mended.concept_scores(target) > 0) == truth).mean() > 0.99
    assert mended.evaluation["outcome"].tolist() == ["gain", "no gain shown"]
    np.testing.assert_array_equal(mended.concept_scores(target)[:, 1], model.concept_scores(target)[:, 1])
    np.testing.assert_allclose(mended.logits(target), model.logits(target), atol=1e-9)
    assert "No gain can be shown" in in_words(repair_shift(model, source, target).evaluation)


@pytest.mark.parametrize("prevalence", [0, 0.003])
def test_shift_repair_never_splits_a_single_mode(prevalence):
    model, source, _, target, _ = shifted(prevalence, -0.5)
    assert (repair_shift(model, source, target).concept_scores(target) > 0).mean() < 0.01


@pytest.mark.parametrize("name", ["labels.xlsx", "labels.csv"])
def test_a_filled_sheet_reads_back_as_truth(here, name):
    layouts.own_images(70)
    ids = pd.read_csv("labels.csv")["path"]
    values, truth, _ = concepts_in_features(rows=70, count=2, prevalence=0.5)
    activations = pd.DataFrame(values, index=ids)
    labels = pd.DataFrame(truth, index=ids, columns=["=1+1", "size=big"])
    label_sheet(activations, list(labels), "sheet", budget=55, images="images")
    book = openpyxl.load_workbook("sheet/labels.xlsx")
    assert (len(book.active._images), book.active["C1"].data_type) == (55, "s")
    for row in book.active.iter_rows(min_row=2):
        row[2].value, row[3].value = labels.loc[row[0].value]
    book.save("sheet/labels.xlsx")
    table = pd.read_csv("sheet/labels.csv", index_col="id")
    table[:] = labels.loc[table.index].to_numpy()
    table.to_csv("sheet/labels.csv")
    found = audit(activations, surrogate=labels, truth=here / "sheet" / name).concepts
    assert found[["n_truth", "error"]].to_numpy().tolist() == [[55, 0]] * 2
    with pytest.raises(InputError, match="may hold your labels"):
        label_sheet(activations, ["a"], "sheet", budget=5)


def test_a_sheet_for_activations_without_ids_names_their_rows(here):
    values, truth, _ = concepts_in_features(count=1)
    label_sheet(values, ["a"], "sheet", budget=60)
    table = pd.read_csv("sheet/labels.csv")
    table["a"] = truth[table["id"].str.removeprefix("row ").astype(int), 0]
    assert audit(values, surrogate=truth, truth=table).concepts["error"].tolist() == [0]


def test_the_draw_is_uniform_and_its_power_is_stated():
    from scipy.stats import chisquare

    assert chisquare(np.bincount(np.concatenate([draw_rows(40, 10, seed) for seed in range(400)]))).pvalue > 0.01
    assert "3.0% or more" in what_it_detects(100)  # the rule of three
    assert "fewer than the 50" in what_it_detects(20)


@pytest.mark.parametrize("prevalence", [0.05, 0.9])
def test_above_zero_means_present_for_one_sided_concepts(prevalence):
    rng = np.random.default_rng(0)
    truth = (rng.random((3000, 4)) < prevalence) * 1.0
    values = rng.normal(size=(3000, 32)) + np.pad(6 * truth, ((0, 0), (0, 28)))
    known = first_rows(truth, 500)
    known[:, 3] = np.nan  # this one keeps its surrogate-trained score
    model = repair(values, truth, known)
    assert ((model.concept_scores(values) > 0) == truth).mean(axis=0).min() > 0.99
    assert model.evaluation.filter(regex="balanced_accuracy_(before|after)")[:3].min(axis=None) > 0.97


def test_a_repaired_model_is_judged_on_new_labels_and_not_by_its_labeller(here):
    values, truth, rng = concepts_in_features(rows=1000)
    confused = np.where(rng.random(truth.shape) < 0.5, np.roll(truth, 1, axis=1), truth)

    def drawn(folder, **options):
        label_sheet(values, ["a"], folder, budget=200, **options)
        rows = pd.read_csv(f"{folder}/labels.csv")["id"].str.removeprefix("row ").astype(int)
        return np.where(np.isin(np.arange(1000), rows)[:, None], truth, np.nan)

    def verdicts(activations, **options):
        return set(audit(activations, surrogate=confused, **options).concepts["verdict"])

    first = drawn("first")
    model = repair(values, confused, first)
    second = drawn("second", model=model)
    assert (np.isnan(first + second).all(), (~np.isnan(second[:, 0])).sum()) == (True, 200)
    assert verdicts(values, truth=first) == {"unfaithful"}
    assert verdicts(values.astype(np.float16), truth=first, model=model) == {"not measurable"}
    assert verdicts(values, truth=second, model=model) == {"faithful"}
