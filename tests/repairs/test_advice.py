"""Advice is tried before it is given, runs as printed, and claims no more than was shown."""

import re
import shlex
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, recall_score, roc_auc_score
from support.planted import concepts_in_features, first_rows, flip, named
from typer.testing import CliRunner

import cbm_audit
from cbm_audit import InputError, audit, compare, fit_model, load_model, repair, repair_shift
from cbm_audit.auditing.checks.model_concepts import ScoreMetrics
from cbm_audit.auditing.checks.rivals import Rival
from cbm_audit.auditing.verdicts.causes import diagnose
from cbm_audit.auditing.verdicts.facts import ScoreFacts
from cbm_audit.cli import app
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.linear import Linear
from cbm_audit.stats.intervals import Estimate

pytestmark = pytest.mark.filterwarnings("ignore:The model has no record")


def linear(weights, names="abcdef", thresholds=np.nan, **more):
    weights = np.atleast_2d(weights) * 1.0
    return ConceptModel(
        list(names[: len(weights)]),
        (Linear(weights, np.zeros(len(weights))),),
        np.broadcast_to(thresholds, len(weights)) * 1.0,
        **more,
    )


def follow(step, **names):
    return eval(step.split("`")[1], {"cbm_audit": cbm_audit, **names})


def test_a_repair_does_not_trust_a_model_on_its_own_rows_and_says_what_fresh_rows_show():
    values, truth, rng = concepts_in_features(rows=3300, width=200, count=8, strength=0.2)
    labels = flip(truth, 0.2, rng)
    model = fit_model(values[:300], labels[:300], method="pcbm")
    repaired, alone = (repair(values[:300], truth=labels[:300], model=start) for start in (model, None))
    logistic = [LogisticRegression(C=0.01).fit(values[:300], y).decision_function(values[300:]) for y in labels[:300].T]
    others = [each.concept_scores(values[300:]) for each in (model, alone)] + [np.transpose(logistic)]
    fresh = repaired.concept_scores(values[300:])
    assert roc_auc_score(truth[300:], fresh) > max(roc_auc_score(truth[300:], each) for each in others) - 0.01
    expected = [roc_auc_score(labels[300:], scores) for scores in (others[0], fresh)]
    assert repaired.evaluation[["auroc_before", "auroc_after"]].mean().tolist() == pytest.approx(expected, abs=0.03)

    split = np.repeat(["train", "test"], 300)
    again = audit(values[:600], model=repaired, truth=labels[:600], split=split).concepts
    assert not again["next_step"].str.contains("repair(", regex=False).any()


def test_a_good_model_survives_a_repair_on_few_noisy_labels():
    values, truth, rng = concepts_in_features(rows=3000, width=100, count=8, strength=0.25)
    model = fit_model(values[:1000], truth[:1000], method="probe")
    repaired = repair(values[1000:2000], truth=first_rows(flip(truth[1000:2000], 0.2, rng), 100), model=model)
    before, after = (roc_auc_score(truth[2000:], each.concept_scores(values[2000:])) for each in (model, repaired))
    assert after > before - 0.01


def test_an_imported_model_that_overfits_its_split_is_not_trusted_either():
    values, truth, rng = concepts_in_features(rows=2600, width=300, count=6, strength=0.15)
    labels = flip(truth, 0.2, rng)
    imported = linear(np.linalg.lstsq(values[:300], labels[:300] - 0.4)[0].T)
    given = {"truth": named(labels[:600]), "split": np.repeat(["train", "test"], 300)}
    found = [repair(values[:600], model=start, **given).concept_scores(values[600:]) for start in (imported, None)]
    assert roc_auc_score(truth[600:], found[0]) > roc_auc_score(truth[600:], found[1]) - 0.01


def test_nothing_is_advised_and_no_backbone_blamed_where_the_labels_show_nothing():
    values, truth, _ = concepts_in_features(rows=3000, width=300, count=10, strength=0.1)
    model = fit_model(values[:150], truth[:150], method="probe")
    found = audit(values[150:1000], model=model, truth=first_rows(truth[150:1000], 200)).concepts
    with_more = fit_model(values[:1000], truth[:1000], method="probe").concept_scores(values[1000:])
    assert roc_auc_score(truth[1000:], with_more) > found["auroc"].mean() + 0.05
    assert "backbone" not in set(found["cause"])
    unsettled = found[(found["cause"] == "undetermined") & (found["remedy"] == "")]
    assert len(unsettled) >= 7 and unsettled["next_step"].str.contains(r"Label more images.*label_sheet").all()

    rng = np.random.default_rng(1)
    noise = audit(values[:400], scores=rng.normal(size=(400, 40)), truth=rng.random((400, 40)) < 0.4).concepts
    assert (noise["remedy"] != "").mean() <= 0.05
    assert noise["reason"].str.contains("No net gain could be shown from a refit").mean() >= 0.95


def confounded(rows=2400, visible=1.2):
    """The class shows in feature 0, and mostly decides the concept, which shows in feature 1."""
    rng = np.random.default_rng(0)
    classes = rng.random(rows) < 0.5
    truth = named((rng.random(rows) < np.where(classes, 0.92, 0.08))[:, None] * 1.0)
    values = rng.normal(size=(rows, 6))
    values[:, :2] += np.column_stack([6 * classes, visible * truth["a"]])
    return values, truth, classes


@pytest.mark.parametrize("visible", [1.2, 0])
def test_a_score_that_reads_the_class_gets_a_remedy_only_if_one_helps(visible):
    values, truth, classes = confounded(visible=visible)
    names = {
        "activations": values[:1200],
        "truth": truth[:1200],
        "classes": classes[:1200],
        "model": linear(np.eye(6)[0]),
    }
    row = audit(**names).concepts.iloc[0]
    assert row["cause"] == "reads_class"
    if not visible:
        assert (row["remedy"], "a balanced refit" in row["reason"], "`" in row["next_step"]) == ("", True, False)
        return
    assert (row["remedy"], row["remedy_measure"]) == ("balance", "auroc_apart")
    fresh = audit(
        values[1200:], model=follow(row["next_step"], **names), truth=truth.to_numpy()[1200:], classes=classes[1200:]
    )
    assert row["remedy_gain_low"] < fresh.concepts["auroc_apart"][0] - 0.5 < row["remedy_gain_high"]


def test_a_score_that_is_too_broad_is_mended_by_its_next_step():
    rng = np.random.default_rng(0)
    dog = rng.random(3000) < 0.25
    husky = dog & (rng.random(3000) < 0.25)
    values = rng.normal(size=(3000, 6)) + np.column_stack([6 * dog, 3 * husky, np.zeros((3000, 4))])
    names = {"activations": values[:1500], "truth": husky[:1500], "model": linear(np.eye(6)[0])}
    row = audit(**names).concepts.iloc[0]
    assert (row["cause"], row["remedy"] != "") == ("too_broad", True)
    fresh = audit(values[1500:], model=follow(row["next_step"], **names), truth=husky[1500:]).concepts
    assert fresh["average_precision"][0] > 0.8
    among_dogs = repair(**names, balance_within="top-scores").concept_scores(values[1500:])[dog[1500:]]
    assert roc_auc_score(husky[1500:][dog[1500:]], among_dogs) > 0.95


@pytest.mark.parametrize(
    ("area", "apart", "is_class", "precision"),
    [(0.75, 0.68, True, 0.9), (0.65, 0.67, False, 0.9), (0.8, 0.8, False, 0.67)],
)
def test_a_cause_is_named_only_as_far_as_the_numbers_show_it(area, apart, is_class, precision):
    def around(value, margin=0.04):
        return Estimate(value, value - margin, value + margin)

    tracking = ScoreMetrics(600, 300, around(area), around(0.6), around(precision, 0.2), around(0.55, 0.2), 300, 300)
    rival = Rival("other", around(apart), 100, None, is_class, explained=0.3, explained_by_name=0.1)
    assert diagnose(ScoreFacts(VerdictRules(), tracking, rival))[0] == "undetermined"


def test_a_score_that_is_mostly_another_concept_is_said_to_read_it():
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(rng.random((1500, 2)) < 0.5, columns=["stripes", "grass"]).astype(float)
    scores = (0.6 * truth["stripes"] + 3 * truth["grass"] + rng.normal(size=1500)).to_frame("stripes")
    row = audit(scores=scores, truth=truth).concepts.iloc[0]
    assert (row["cause"], row["auroc_apart"] > row["auroc"]) == ("reads_concept", True)
    assert "of its variance" in row["reason"]


def test_two_columns_that_are_each_others_complement_are_one_concept():
    _, truth, rng = concepts_in_features(count=1)
    score = 5 * truth[:, 0] + rng.normal(size=600)
    report = audit(
        scores=pd.DataFrame({"big": score, "small": -score}),
        truth=pd.DataFrame({"big": truth[:, 0], "small": 1 - truth[:, 0]}),
    )
    assert report.concepts["inseparable_from"].isna().all()
    assert str(report).startswith("1 concept on 600 rows: 1 faithful")


def test_a_model_that_learnt_its_labellers_errors_is_put_down_to_them():
    values, truth, _ = concepts_in_features(rows=400, count=2, prevalence=0.5, strength=2)
    labels = named(np.column_stack([truth[:, 0] * (1 - truth[:, 1]), truth[:, 1]]))
    model = fit_model(values[:300], labels[:300], method="vlgcbm")
    given = {"surrogate": labels, "truth": named(truth), "split": np.repeat(["train", "test"], [300, 100])}
    assert audit(values, model=model, **given).concepts["cause"].tolist() == ["labels", ""]


def test_the_audit_and_the_shift_repair_agree_on_a_turned_direction():
    values, truth, _ = concepts_in_features(rows=1500, width=8, count=1, strength=1.5)
    source, target = values[:300], values[300:, ::-1]
    model = fit_model(source, truth[:300], method="pcbm")
    names = {"activations": target[:600], "truth": truth[300:900], "model": model}
    outside = audit(**names, auxiliary=source, auxiliary_labels=truth[:300]).concepts.iloc[0]
    assert (outside["remedy"], "Give a split" in outside["next_step"]) == ("", True)
    names["split"] = np.repeat(["train", "test"], 300)
    row = audit(**names, auxiliary=source, auxiliary_labels=truth[:300]).concepts.iloc[0]
    assert (row["cause"], row["remedy"]) == ("shift", "new_site")
    assert row["auroc_auxiliary"] == pytest.approx(model.evaluation["auroc"][0])  # not of its training rows
    assert (
        roc_auc_score(truth[900:], follow(row["next_step"], **names).concept_scores(target[600:]))
        > row["auroc_auxiliary"] - 0.02
    )
    moved = repair_shift(model, source, target[:600], auxiliary_labels=truth[:300], truth=truth[300:900])
    assert "needs a refit" in moved.evaluation["action"][0]


def test_class_performance_matches_scikit_learn():
    rng = np.random.default_rng(0)
    classes = np.where(rng.random(500) < 0.8, "naevus", "melanoma")
    predicted = np.where(rng.random(500) < 0.5, classes, "naevus")
    summary = audit(scores=rng.normal(size=(500, 2)), classes=classes, predictions=predicted).summary
    assert summary["acc_majority"] == (classes == "naevus").mean()
    assert summary["balanced_acc_head"] == pytest.approx(balanced_accuracy_score(classes, predicted))
    melanoma = summary["sensitivity"]["melanoma"]
    assert (
        melanoma["low"] < melanoma["value"] == recall_score(classes, predicted, pos_label="melanoma") < melanoma["high"]
    )
    assert "fitted here, not the model's own" in " ".join(
        str(audit(scores=rng.normal(size=(500, 2)), classes=classes)).split()
    )


@pytest.mark.parametrize("rows_away", [300, 400])
def test_one_model_at_two_sites_is_compared_unpaired(rows_away):
    rng, reports, areas = np.random.default_rng(0), {}, []
    for site, rows, strength in (("home", 400, 3), ("away", rows_away, 1)):
        truth = rng.random((rows, 3)) < 0.4
        scores = strength * truth + rng.normal(size=truth.shape)
        reports[site] = audit(scores=scores, truth=truth)
        areas.append(roc_auc_score(truth, scores))
    row = compare(reports).table.iloc[1]
    assert (row["paired"], row["auroc_gain"]) == (False, pytest.approx(areas[1] - areas[0]))
    # By Hanley and McNeil (1982), an AUROC of 0.76 at this prevalence has a variance of 0.25 / rows.
    assert row["auroc_gain_high"] - row["auroc_gain"] == pytest.approx(1.96 * np.sqrt(0.25 / rows_away / 3), rel=0.15)


def test_200_labelled_images_give_a_model_and_verdicts():
    values, truth, _ = concepts_in_features(rows=200)
    split = np.repeat(["train", "test"], [160, 40])
    for model in (fit_model(values, truth, method="pcbm", split=split), repair(values, truth=truth, split=split)):
        for table in (model.evaluation, audit(values, model=model, truth=truth, split=split).concepts):
            assert table[["verdict", "n_truth"]].values.tolist() == [["faithful", 200]] * 4


def test_a_repair_that_costs_class_accuracy_says_so():
    values, truth, _ = concepts_in_features(width=8, count=1)
    classes, bypass = (values[:, 7] > 0) * 1, Linear(np.outer([-9, 9], np.eye(8)[7]), np.zeros(2))
    hybrid = linear(np.eye(8)[0], head=Linear(np.zeros((2, 1)), np.zeros(2)), residual=bypass)
    with pytest.warns(UserWarning, match=r"lowers class accuracy from 1\.000 to 0\.[3-8]"):
        repair(values, truth=named(truth), model=hybrid, classes=classes)


def test_a_probe_on_class_level_labels_is_also_judged_on_new_classes():
    rng, classes = np.random.default_rng(0), np.repeat(np.arange(40), 10)
    values, truth = (
        rng.normal(size=(40, 64))[classes] + rng.normal(size=(400, 64)) / 2,
        (rng.random((40, 8)) < 0.5)[classes],
    )
    found = audit(values, truth=truth, classes=classes).concepts
    assert found["auroc_probe"].mean() > 0.95 > 0.65 > found["auroc_probe_new_classes"].mean()


def test_a_fit_takes_its_methods_settings():
    values, truth, _ = concepts_in_features(rows=100)
    loose, tight = (np.abs(fit_model(values, truth, method="vlgcbm", l2=l2).directions).sum() for l2 in (1e-3, "1"))
    assert tight < loose / 2
    for settings, message in (({"exmples": 5}, "Did you mean 'examples'"), ({"c": -1}, "setting c is -1")):
        with pytest.raises(InputError, match=message):
            fit_model(values, truth, method="pcbm", **settings)


@pytest.mark.slow
def test_every_command_that_is_printed_runs(here):
    rng, rows = np.random.default_rng(0), 1200
    values, truth, classes = confounded(rows)
    others = (rng.random((rows, 3)) < 0.4) * 1.0
    values[:, 2:4] += 4 * others[:, :2]
    names, ids = (
        ["-it's a", "threshold $HOME", "noise", "rare"],
        pd.Index([f"i{row}" for row in range(rows)], name="photo"),
    )
    labels = pd.DataFrame(np.column_stack([truth, others]), ids, names)
    labels.iloc[30:, 3] = np.nan
    np.savez("my activations.npz", activations=values, ids=list(ids))
    labels[:900].to_csv("it's.csv")
    pd.DataFrame({"class": classes * 1, "split": np.where(np.arange(rows) % 4, "test", "train")}, ids).to_csv(
        "rows.csv"
    )
    model = linear(np.eye(6)[[0, 2, 4, 5]], names, [np.nan, 5, np.nan, np.nan])
    model.save("model.safetensors")
    pd.DataFrame(model.concept_scores(values), ids, names).to_csv("scores.csv")
    inputs = [
        "--activations",
        "my activations.npz",
        "--truth",
        "it's.csv",
        "--classes",
        "rows.csv",
        "--id-column",
        "photo",
    ]
    ran = []
    for number, more in enumerate(
        (["--model", "model.safetensors", "--split", "rows.csv"], ["--scores", "scores.csv", "--thresholds", "5"])
    ):
        said = (
            CliRunner()
            .invoke(app, ["check", *inputs, *more, "--verbose", "--out", f"audit{number}"], catch_exceptions=False)
            .stdout
        )
        commands = set(pd.read_csv(f"audit{number}/concepts.csv")["next_step"].str.extract("`(.*)`")[0].dropna())
        assert commands == set(re.findall(r"^ +(cbm-audit .*)$", said, re.MULTILINE))
        assert len(re.findall(r"^ +cbm-audit repair", said, re.MULTILINE)) <= 1 and "--all-labels" not in said
        for command in commands:
            assert CliRunner().invoke(app, shlex.split(command)[1:], catch_exceptions=False).exit_code == 0
        ran += [shlex.split(command)[-1].partition(".")[0] for command in commands]
    assert set(ran) == {"repaired", "sheet", "audit-tuned"}
    after = load_model("repaired").concept_scores(values[900:])[:, 1] > 0
    assert balanced_accuracy_score(others[900:, 0], after) > 0.95


def test_a_printed_audit_keeps_the_users_rules(here):
    rng = np.random.default_rng(0)
    truth = pd.DataFrame({"red": rng.integers(0, 2, 300)})
    truth.to_csv("truth.csv", index=False)
    (4 * truth + rng.normal(size=truth.shape)).to_csv("scores.csv", index=False)
    report = audit(scores="scores.csv", truth="truth.csv", thresholds=0, rules={"good_balanced_accuracy": 0.99})
    command = report.concepts["next_step"][0].split("`")[1]
    assert CliRunner().invoke(app, shlex.split(command)[1:]).exit_code == 0
    assert pd.read_csv("audit-tuned/concepts.csv")["verdict"].tolist() == ["at risk"]


def test_a_concept_with_blanks_is_not_sent_for_new_images():
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(rng.random((200, 2)) < 0.5, columns=["full", "sparse"]).astype(float)
    scores = 9 * truth + rng.normal(size=truth.shape)
    truth.iloc[20:, 1] = np.nan
    assert "fill in its blanks" in audit(scores=scores, truth=truth).concepts["next_step"][1]
    assert "new images" in audit(scores=scores[:20], truth=truth[:20]).concepts["next_step"][1]


def test_the_repair_also_takes_refits_whose_gain_is_too_uncertain_to_promise():
    values, truth, rng = concepts_in_features(rows=3000, width=200, count=10, strength=0.15)
    labels, split = flip(truth[:800], 0.15, rng), np.repeat(["test", "train"], [100, 700])
    names = {"activations": values[:800], "truth": named(labels), "split": split}
    model = fit_model(values[:800], named(labels), method="pcbm", split=split, examples=15)
    found = audit(**names, model=model).concepts
    assert 0 < (found["remedy"] != "").sum() < 8
    repaired = follow(found["next_step"][found["remedy"] != ""].iloc[0], model=model, **names)
    before, after = (
        roc_auc_score(truth[800:], m.concept_scores(values[800:]), average=None) for m in (model, repaired)
    )
    assert (after > before + 0.01).sum() >= 8 and (after > before - 1e-6).all()


def test_one_repair_applies_different_remedies_and_shows_the_gains_that_were_promised():
    rng = np.random.default_rng(0)
    rivals, others = rng.random((2, 3000, 2)) < 0.5
    own = rng.random((3000, 2)) < np.where(rivals, 0.92, 0.08)
    values = rng.normal(size=(3000, 7)) + np.column_stack([6 * rivals, 1.5 * own, 4 * others, np.zeros(3000)])
    model = linear(np.eye(7)[[0, 1, 0, 1, 6, 5]], thresholds=[3, 3, 3, 3, 0, 6])
    truth = named(np.column_stack([own, rivals, others]) * 1.0)
    names = {"activations": values, "model": model, "truth": truth, "split": np.repeat(["train", "test"], 1500)}
    promised = audit(**names).concepts
    assert promised["remedy"].tolist() == ["balance", "balance", "", "", "refit", "threshold"]
    (call,) = set(promised["next_step"].str.extract("`(cbm_audit.repair.*)`")[0].dropna())
    with warnings.catch_warnings(action="error"):
        repaired = follow(f"`{call}`", **names)
    assert set(audit(**names | {"model": repaired}).concepts["remedy"]) == {""}
    shown = repaired.evaluation
    has_remedy = promised["remedy"] != ""
    assert shown["repaired"].tolist() == has_remedy.tolist()
    assert shown["remedy_measure"][has_remedy].tolist() == promised["remedy_measure"][has_remedy].tolist()
    np.testing.assert_allclose(shown["remedy_gain"][has_remedy], promised["remedy_gain"][has_remedy], atol=1e-6)
    assert set(shown["outcome"][has_remedy]) == {"gain"}


def test_without_training_labels_the_advice_is_to_label_some_and_that_leads_to_a_repair(here):
    values, truth, _ = concepts_in_features(rows=900, width=8, count=1, strength=2)
    ids = pd.Index([f"i{row}" for row in range(900)], name="id")
    np.savez("a.npz", activations=values, ids=list(ids))
    pd.DataFrame({"split": np.repeat(["test", "train"], [300, 600]), "species": np.arange(900) % 2}, ids).to_csv(
        "m.csv"
    )
    labels = named(truth).set_axis(ids)
    labels[:300].to_csv("t.csv")
    linear(np.eye(8)[[7]]).save("m.safetensors")
    given = {"model": "m.safetensors", "split": "m.csv", "classes": "m.csv", "class_column": "species"}
    command = audit("a.npz", truth="t.csv", **given).concepts["next_step"][0].split("`")[1]
    assert CliRunner().invoke(app, shlex.split(command)[1:], catch_exceptions=False).exit_code == 0
    sheet = pd.read_csv("sheet/labels.csv", index_col="id")
    assert sheet.index[sheet.iloc[:, 0].isna()].isin(ids[300:]).all()
    assert audit("a.npz", truth=labels.loc[sheet.index], **given).concepts["remedy"][0] == "refit"


def test_a_fit_and_a_repair_take_raters_and_a_rate_of_errors():
    values, truth, rng = concepts_in_features(rows=2000, width=8, count=1, strength=4, prevalence=0.08)
    raters = {name: named(flip(truth, 0.1, rng)) for name in "abc"}
    poor = named(flip(truth, 0.25, rng))
    long = pd.concat(table.assign(rater=name).rename_axis("id").reset_index() for name, table in raters.items())
    for make in (
        partial(fit_model, values, method="probe"),
        lambda labels, **more: repair(values, None, labels, **more),
    ):
        assert make(poor).evaluation["verdict"][0] == "unfaithful"
        assert make(poor, label_error=0.25).evaluation["verdict"][0] == "at risk"
        for several in (raters, long):
            model = make(several)
            assert model.evaluation["verdict"][0] != "unfaithful"
            assert roc_auc_score(truth, model.concept_scores(values)) > 0.99


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_interval_of_a_gain_stays_within_what_a_gain_can_be():
    rng = np.random.default_rng(0)
    truth = (np.arange(260) % 10 == 0)[:, None] * 1.0
    values = np.column_stack([8 * truth, 2 * truth]) + rng.normal(size=(260, 2))
    split = np.where(np.arange(260) < 200, "train", "test")
    row = audit(values, model=linear([0, -1]), truth=named(truth), split=split).concepts.iloc[0]
    assert 0.5 < row["remedy_gain_low"] < row["remedy_gain"] < row["remedy_gain_high"] == 1
