"""Audits of models that are known only by their scores and predictions."""

import numpy as np
import pandas as pd
import pytest
from support.planted import named
from typer.testing import CliRunner

from cbm_audit import InputError, audit
from cbm_audit.auditing.examples import strips
from cbm_audit.cli import app

RNG = np.random.default_rng(0)
TRUTH = named((RNG.random((600, 3)) < 0.5) * 1.0)
SCORES = 6 * TRUTH + RNG.normal(size=(600, 3))
CLASSES = np.where(TRUTH["a"] == 1, "cat", "dog")


def test_scores_need_no_activations(tmp_path):
    report = audit(scores=SCORES.assign(c=SCORES["a"]), truth=TRUTH)
    assert report.concepts["cause"].tolist() == ["", "", "reads_concept"]
    assert report.skipped["probe"] == "needs activations"
    report.save(tmp_path)
    assert "this reads &#39;a&#39;" in (tmp_path / "report.html").read_text()


def test_units_may_share_a_name():
    scores = pd.DataFrame(SCORES.to_numpy()[:, [0, 0, 1]] * [1, -1, 1], columns=["a", "a", "a"])
    table = audit(scores=scores, truth=TRUTH).concepts
    assert table["concept"].tolist() == ["a", "a", "a", "b", "c"]
    assert table["cause"].tolist()[:3] == ["", "inverted", "reads_concept"]
    assert table["verdict"].tolist()[3:] == ["not measurable"] * 2


@pytest.mark.parametrize("form", ["names", "numbers", "logits", "named logits", "one probability"])
def test_accuracy_is_that_of_the_predictions(form):
    says_dog = (CLASSES == "dog") ^ (np.arange(600) < 150)
    predictions = {
        "names": np.where(says_dog, "dog", "cat"),
        "numbers": says_dog * 1,
        "logits": np.column_stack([-says_dog.astype(float), says_dog - 0.5]),
        "named logits": pd.DataFrame({"dog": says_dog - 0.5, "cat": 0.25}),
        "one probability": 0.1 + 0.8 * says_dog,
    }[form]
    if form == "logits":
        predictions[:, 0] = 0
    report = audit(scores=SCORES, predictions=predictions, classes=CLASSES)
    assert (report.summary["acc_head"], report.summary["head"]) == (0.75, "the model's own")


def test_reliance_is_on_what_the_predictions_use_and_says_that_its_head_was_fitted():
    report = audit(scores=SCORES, predictions=np.where(SCORES["b"] > 3, "cat", "dog"), classes=CLASSES)
    assert report.concepts["reliance"].tolist() == pytest.approx([0, 1, 0], abs=0.1)
    assert "fitted here, to the model's predictions" in " ".join(str(report).split())


def test_unknown_scores_are_left_out():
    report = audit(scores=SCORES.mask(RNG.random((600, 3)) < 0.2), truth=TRUTH, classes=CLASSES)
    assert report.concepts["cause"].tolist() == ["inseparable", "", ""]  # the class is 'a'
    assert (report.concepts["n_model_truth"] < 520).all()


def test_a_falling_intervention_curve_is_stated():
    swapped = audit(scores=SCORES.assign(a=SCORES["b"], b=SCORES["a"]), truth=TRUTH, classes=CLASSES)
    assert "Class accuracy falls from" in str(swapped)
    assert not audit(scores=SCORES, truth=TRUTH, classes=CLASSES).summary["interventions_lower_accuracy"]


def test_the_fields_measures_come_only_on_request():
    given = {"scores": SCORES, "truth": TRUTH, "classes": CLASSES}
    assert {"ois", "ctl", "icl", "acc_at_nec"}.isdisjoint(audit(**given).summary)
    leaky = audit(**given | {"scores": SCORES.assign(b=SCORES["a"])}, measures=["ois", "ctl", "icl", "nec"])
    assert leaky.concepts["ctl"].tolist() == pytest.approx([0, 1, 0], abs=0.1)
    assert leaky.summary["ois"] > audit(**given, measures=["ois"]).summary["ois"] + 0.2
    assert list(leaky.summary["acc_at_nec"]) == ["5", "10", "15", "20", "25", "30"]
    with pytest.raises(InputError, match="Did you mean 'ois'"):
        audit(**given, measures=["oiss"])


def test_copied_rows_are_warned_of_unless_groups_join_them():
    twice = {"scores": np.tile(SCORES, (2, 1)), "truth": np.tile(TRUTH, (2, 1))}
    assert "1,200 rows are duplicates" in str(audit(**twice).warnings)
    assert "duplicates" not in str(audit(**twice, groups=np.arange(1200) % 600).warnings)


def test_a_group_on_both_sides_of_the_split_is_not_held_out():
    groups = np.where(np.arange(600) < 400, np.arange(600) % 100, np.arange(600))
    report = audit(scores=SCORES, truth=TRUTH, groups=groups, split=np.repeat(["train", "test"], 300))
    assert set(report.concepts["n_model_truth"]) == {200}
    assert "100 of the 300 test rows share a group" in report.warnings[0]


def test_missing_or_clashing_inputs_are_refused():
    with pytest.raises(InputError, match="Give activations, or a model's concept scores"):
        audit(truth=TRUTH)
    with pytest.raises(InputError, match="Both scores and a model"):
        audit(np.ones((600, 3)), scores=SCORES, model=np.eye(3))
    with pytest.raises(InputError, match="predicts 'x', but the classes are 'cat', 'dog'"):
        audit(scores=SCORES, predictions=["x"] * 600, classes=CLASSES)


def test_the_command_joins_files_by_id(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = pd.Index([f"image{row}.png" for row in range(600)], name="id")
    SCORES.set_axis(ids).to_csv("scores.csv")
    table = TRUTH.assign(**{"class": CLASSES, "group": [f"patient {row // 3}" for row in range(600)]}).set_axis(ids)
    table[::-1].to_csv("table.csv")
    pd.DataFrame({"prediction": CLASSES}, ids).sample(frac=1, random_state=0).to_csv("predictions.csv")
    files = "--scores scores.csv --predictions predictions.csv --truth table.csv --classes table.csv --groups table.csv"
    assert CliRunner().invoke(app, ["check", *files.split(), "--out", "out"]).exit_code == 0
    assert pd.read_csv("out/concepts.csv")["verdict"].tolist() == [
        "at risk",
        "faithful",
        "faithful",
    ]  # the class is 'a'
    assert pd.read_json("out/report.json", typ="series")["summary"].items() >= {"acc_head": 1, "n_units": 200}.items()


def test_the_worst_mistakes_are_shown_with_their_labels_and_scores():
    truth = np.arange(100) % 2
    scores = 4.0 * truth - 2 + np.arange(100) / 1000
    scores[[10, 20, 31]] = 3, 1, -5
    case = audit(scores=scores, truth=truth, thresholds=0)._case
    shown = {
        heading: [(case.samples.positions[row], note) for row, note in rows]
        for heading, rows in strips(case, [0], 6)[0].items()
    }
    assert shown["Worst false alarms"] == [(10, "absent, 3"), (20, "absent, 1")]
    assert shown["Worst misses"] == [(31, "present, -5")]
