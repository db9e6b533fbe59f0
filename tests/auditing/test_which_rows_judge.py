"""No pass rests on rows that the model was fitted on, or that were picked by score."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.planted import concepts_in_features, named
from support.reviews import answered, finish
from typer.testing import CliRunner

from cbm_audit import Review, audit, compare, fit_model, label_sheet, load_model, repair
from cbm_audit.cli import app
from cbm_audit.core.copies import fingerprints_of

RNG = np.random.default_rng(0)
NOISE, COINS = RNG.normal(size=(200, 512)).astype(np.float32), named((RNG.random((200, 4)) < 0.5) * 1.0)
IDS = [f"image{row}" for row in range(200)]
FITS = {
    **{method: lambda a, y, m=method: fit_model(a, y, method=m) for method in ("pcbm", "lfcbm", "vlgcbm", "probe")},
    "repair": lambda a, y: repair(a, truth=y),
    "repair of other concepts": lambda a, y: repair(a, y, y.to_numpy() * [1, np.nan, np.nan, np.nan]),
}


def verdicts(report):
    return set(report.concepts["verdict"])


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_training_rows_never_judge(fit, tmp_path):
    fit(NOISE, COINS).save(tmp_path)
    rows = RNG.permutation(200)
    again = (NOISE * (1 + 1e-3 * RNG.choice([-1, 1], NOISE.shape)))[rows]
    for split in (None, ["test"] * 200):
        report = audit(again, model=tmp_path, truth=COINS.to_numpy()[rows], split=split)
        assert verdicts(report) == {"not measurable"}
        assert "was fitted on" in report.warnings[0]


def test_ids_find_rows_that_changed_more_but_not_other_images_of_the_same_names():
    model = fit_model(pd.DataFrame(NOISE, IDS), COINS.set_axis(IDS), method="pcbm")

    def judged(values):
        return audit(pd.DataFrame(values, IDS), model=model, truth=COINS.set_axis(IDS)).concepts["n_model_truth"][0]

    assert judged(NOISE + 0.2 * RNG.normal(size=NOISE.shape)) == 0
    assert judged(RNG.normal(size=NOISE.shape)) == 200


def test_fingerprints_stay_what_saved_models_hold():
    assert fingerprints_of(np.arange(20.0)[None])[0, :4].tolist() == [-34.0, 20.0, -34.0, 92.0]


def test_the_command_line_and_a_split_with_few_test_rows(here):
    np.save("a.npy", NOISE)
    COINS.to_csv("t.csv", index=False)
    pd.DataFrame({"split": np.repeat(["train", "test"], [160, 40])}).to_csv("s.csv", index=False)
    for split in ([], ["--split", "s.csv"]):
        CliRunner().invoke(
            app, ["fit", "--activations", "a.npy", "--labels", "t.csv", "--method", "pcbm", "--out", "m", *split]
        )
        CliRunner().invoke(
            app, ["check", "--activations", "a.npy", "--truth", "t.csv", "--model", "m", "--out", "o", *split]
        )
        assert set(pd.read_csv("m/evaluation.csv")["verdict"]) == {"unfaithful"}
        assert set(pd.read_csv("o/concepts.csv")["verdict"]) == {"unfaithful" if split else "not measurable"}


@pytest.mark.parametrize("split", [None, ["test"] * 60])
def test_a_model_saved_without_a_record_says_so(split):
    model = replace(load_model(Path(__file__).parents[1] / "fixtures/model_v1.safetensors"), fitted=())
    assert "overlap with these couldn't be checked" in str(
        audit(RNG.normal(size=(60, 3)), model=model, split=split).warnings
    )


@pytest.fixture(scope="module")
def weak():
    rng = np.random.default_rng(1)
    truth = named((rng.random((700, 6)) < 0.5) * 1.0)
    return 1.3 * (truth - 0.5) + rng.normal(size=truth.shape), truth


def test_labels_for_the_highest_and_lowest_scores_give_no_pass(weak):
    scores, truth = weak
    ends = truth.where((scores.rank() <= 50) | (scores.rank() > 650))
    report = audit(scores=scores, truth=ends)
    assert (report.concepts["auroc"].min() > 0.9, verdicts(report)) == (True, {"not measurable"})
    assert "picked by score" in str(report.warnings)
    assert "faithful" not in verdicts(audit(np.array(scores), surrogate=scores, truth=ends))


def test_labels_for_middling_scores_refute_nothing():
    truth = named((RNG.random((2000, 2)) < 0.5) * 1.0)
    scores = 2.5 * (truth - 0.5) + RNG.normal(size=truth.shape)
    assert verdicts(audit(scores=scores, truth=truth.where(scores.abs() < 0.4))) == {"not measurable"}


def test_blanking_the_scores_nearest_zero_gives_no_pass_and_blanking_at_random_does(weak):
    scores, truth = weak
    report = audit(scores=scores.where(scores.abs() > scores.abs().median()), truth=truth)
    assert ("faithful" in verdicts(report), "picked by score" in str(report.warnings)) == (False, True)
    assert verdicts(audit(scores=(scores + 2 * truth).where(RNG.random(scores.shape) < 0.5), truth=truth)) == {
        "faithful"
    }


def test_a_labeller_that_saw_mostly_one_class_passes_once_it_labels_the_other_rows():
    rng = np.random.default_rng(0)
    truth = named((rng.random((600, 1)) < 0.3) * 1.0)
    activations = 4 * truth.to_numpy() + rng.normal(size=(600, 8))
    is_seen = rng.random(truth.shape) < 0.2 + 0.6 * truth
    report = audit(activations, surrogate=truth.where(is_seen), truth=truth)
    verdict, reason, step = report.concepts.loc[0, ["verdict", "reason", "next_step"]]
    assert (verdict, "the labeller labelled" in reason, "labeller's labels" in step) == ("not measurable", True, True)
    assert "by class" in str(report.warnings)
    assert verdicts(audit(activations, surrogate=truth, truth=truth)) == {"faithful"}


@pytest.mark.parametrize("size", [1, 10])
def test_rows_or_groups_labelled_at_random_seldom_raise_the_alarm(size):
    rng, groups, alarms = np.random.default_rng(size), np.arange(400) // size, []
    for _ in range(20):
        scores = rng.normal(size=(400, 3))[groups] + rng.normal(size=(400, 3)) / 3
        truth = np.where((rng.random(400) < 0.3)[groups, None], scores > 0, np.nan)
        alarms.append("picked by score" in str(audit(scores=scores, truth=truth, groups=groups).warnings))
    assert np.mean(alarms) <= 0.05


def test_a_sheet_leads_to_verdicts_and_a_second_one_adds_to_it(here, weak):
    scores, truth = weak[0] + 3 * weak[1], weak[1]
    label_sheet(None, None, "first", budget=80, scores=scores)
    first = pd.read_csv("first/labels.csv", index_col="id")
    first[:] = truth.loc[first.index.str.removeprefix("row ").astype(int)].to_numpy()
    assert verdicts(audit(scores=scores, truth=first)) == {"faithful"}
    label_sheet(None, None, "second", budget=30, scores=scores, truth=first)
    second = pd.read_csv("second/labels.csv", index_col="id")
    assert second[:30].isna().all(axis=None) and second.index.is_unique
    pd.testing.assert_frame_equal(second[30:].sort_index(), first.sort_index())
    pd.testing.assert_frame_equal(pd.read_excel("second/labels.xlsx", index_col="id"), second)


def test_tied_scores_never_all_fire(tmp_path):
    truth = named((np.arange(1000)[:, None] < 100) * 1.0)
    scores = truth * np.maximum(RNG.normal(1.5, 1, truth.shape), 0)
    assert audit(scores=scores, truth=truth).concepts["precision"][0] == 1
    assert finish(Review(tmp_path, scores=scores), truth)["precision"].iloc[0] == 1


def test_a_column_of_the_truth_alone_changes_no_other_concept(weak):
    truth = named((RNG.random((700, 2)) < [0.1, 0.5]) * 1.0)
    scores = (5 * truth + RNG.normal(size=truth.shape))[["a"]]
    given = {"scores": scores, "surrogate": scores + 1, "thresholds": "median"}
    alone, beside = (audit(truth=labels, **given).concepts.iloc[0] for labels in (truth[["a"]], truth))
    assert alone["verdict"] == beside["verdict"] == "at risk"


def test_unnamed_logits_count_the_classes_even_if_one_never_wins():
    classes = np.repeat([1, 2, 3], [2, 49, 49])
    logits = np.eye(3)[np.maximum(classes - 1, 1)]
    assert audit(scores=RNG.normal(size=(100, 2)), classes=classes, predictions=logits).summary["acc_head"] == 0.98


def test_two_sites_as_groups_are_not_called_chance(weak):
    report = audit(scores=weak[0] + 20 * weak[1], truth=weak[1], groups=np.arange(700) % 2)
    assert (verdicts(report), "chance" in str(report.warnings)) == ({"not measurable"}, False)


def test_a_stratum_without_an_answer_is_merged(tmp_path, weak):
    scores, truth = (weak[0] + 6 * weak[1])[:350][["a"]], weak[1][:350].copy()
    truth.loc[scores["a"].nlargest(4).index[-1]] = np.nan
    assert finish(Review(tmp_path, scores=scores), truth)["verdict"].tolist() == ["faithful"]


def test_a_review_gets_groups_rivals_and_the_probe(tmp_path):
    values, truth, rng = concepts_in_features(rows=90, width=6, count=2, prevalence=0.5, strength=2)
    truth, groups = named(truth), np.argsort(np.argsort(values[:, 0])) // 10
    scores = pd.DataFrame({"a": 2 * truth["a"], "b": 3 * truth["a"] + truth["b"] / 2}) + groups[:, None] / 4
    scores += rng.normal(size=scores.shape) / 2
    review = Review(tmp_path, scores=scores)
    while len(questions := review.questions()):
        review.answer(answered(questions, truth))
    plain, grouped = (
        audit(values, scores=scores, truth=tmp_path, groups=g, rules={"min_rows_apart": 3}).concepts
        for g in (None, groups)
    )
    assert (plain["rival"][1], plain["auroc_probe"].min() > 0.9) == ("a", True)
    assert grouped["auroc_low"][1] < plain["auroc_low"][1]


def test_a_comparison_counts_on_shared_rows_and_concepts_and_marks_our_head(weak):
    scores, truth = weak[0] + 1.2 * weak[1], weak[1]
    given = {"truth": truth, "classes": truth["a"].to_numpy(int)}
    with_split = audit(scores=2 * scores[["a", "b"]], split=np.repeat(["train", "test"], [660, 40]), **given)
    comparison = compare({"all": audit(scores=scores, predictions=given["classes"], **given), "split": with_split})
    assert comparison.table[["n_concepts", "faithful", "not_measurable"]].values.tolist() == [[2, 0, 2]] * 2
    assert comparison.table["head"].tolist() == ["the model's own", "fitted here"]
    assert "* Class performance of a head that was fitted here" in str(comparison)


def test_ids_tell_rows_apart_where_few_features_do_not():
    rng = np.random.default_rng(0)
    values = pd.DataFrame(50 + rng.normal(size=(600, 3)), index=[f"{row}.jpg" for row in range(600)])
    truth = (values[[0]] > 50).set_axis(["red"], axis=1).astype(float)
    model = fit_model(values[:300], truth[:300], method="probe")
    assert audit(values, model=model, truth=truth).concepts["n_model_truth"][0] == 300
