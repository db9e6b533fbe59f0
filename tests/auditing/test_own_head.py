"""The model's own head, as any function, and class performance."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import recall_score, roc_auc_score
from support.planted import named
from typer.testing import CliRunner

from cbm_audit import InputError, audit
from cbm_audit.auditing.explanation import explain_row
from cbm_audit.cli import app
from cbm_audit.evidence.load import load
from cbm_audit.evidence.sources import Sources

RNG = np.random.default_rng(0)
TRUTH = (RNG.random((800, 4)) < 0.5) * 1.0
SCORES = 2 * TRUTH - 1 + RNG.normal(size=TRUTH.shape) * 0.7
XOR = (TRUTH[:, 0] != TRUTH[:, 1]).astype(int)
GIVEN = {"scores": named(SCORES), "truth": named(TRUTH)}
WEIGHTS = np.array([[2, 0, 0, 0.5], [0, 1, 0, 0], [-1, -1, 0, 0]])
LOGITS = SCORES @ WEIGHTS.T
KINDS = np.array(["mel", "bcc", "nevus"])[(TRUTH @ WEIGHTS.T + RNG.gumbel(size=(800, 3))).argmax(axis=1)]


def exclusive_or(scores):
    return -scores[:, 0] * scores[:, 1]


def linear(scores):
    return pd.DataFrame(scores @ WEIGHTS.T, columns=["mel", "bcc", "nevus"])


@pytest.mark.parametrize("head", [exclusive_or, lambda scores: expit(exclusive_or(scores))], ids=["logit", "chance"])
def test_an_exclusive_or_relies_on_its_two_concepts_and_is_right_once_they_are(head):
    report = audit(**GIVEN, classes=XOR, head=head)
    assert report.concepts["reliance"].tolist() == pytest.approx([0.5, 0.5, 0, 0], abs=0.03)
    assert report.summary["acc_head"] == ((exclusive_or(SCORES) > 0) == XOR).mean() < 0.9
    assert report.summary["head"] == report.summary["reliance_head"] == "the model's own"
    curve = report.interventions.set_index("replaced")
    assert (curve.loc[0] == report.summary["acc_head"]).all() and (curve.loc[4] == 1).all()
    assert (
        curve.loc[2, "most_relied_on_first"] == 1 > curve.loc[2, "least_certain_first"] > curve.loc[2, "random_order"]
    )


def test_a_linear_function_has_the_reliance_of_its_weights():
    pull = np.abs(WEIGHTS) * SCORES.std(axis=0)
    expected = (pull / pull.sum(axis=1, keepdims=True)).mean(axis=0)
    assert audit(**GIVEN, head=linear).concepts["reliance"].tolist() == pytest.approx(expected, abs=1e-5)


def test_an_intervention_sets_every_value_of_an_attribute():
    names = ["colour=red", "colour=blue", "wing::long", "wing::short"]
    scores, truth = (pd.DataFrame(values, columns=names) for values in (SCORES, TRUTH))
    curve = audit(scores=scores, truth=truth, classes=XOR, head=exclusive_or).interventions
    assert curve["replaced"].tolist() == [0, 1, 2]
    assert curve["most_relied_on_first"][1] == 1


@pytest.mark.parametrize(
    "model",
    [
        {"head": linear},
        {"head": lambda scores: softmax(scores @ WEIGHTS[[1, 0, 2]].T, axis=1)},
        {"predictions": linear(SCORES)},
        {"predictions": softmax(LOGITS[:, [1, 0, 2]], axis=1)},
    ],
    ids=["named logits", "sorted probabilities", "saved logits", "saved probabilities"],
)
def test_class_performance_is_scikit_learns(model):
    table = audit(**GIVEN, classes=KINDS, **model).tables["class_performance"].set_index("class")
    for output, name in enumerate(["mel", "bcc", "nevus"]):
        is_it, said = name == KINDS, LOGITS.argmax(axis=1) == output
        expected = [roc_auc_score(is_it, softmax(LOGITS, axis=1)[:, output])]
        expected += [recall_score(is_it, said), recall_score(~is_it, ~said)]
        assert table.loc[name, ["auroc", "sensitivity", "specificity"]].tolist() == pytest.approx(expected, abs=1e-4)


def test_the_backbone_without_a_bottleneck_is_measured_on_the_same_rows(tmp_path):
    activations = np.column_stack([SCORES, 6 * XOR + RNG.normal(size=800)])
    report = audit(activations, **GIVEN, classes=XOR, split=["train", "test"] * 400, head=exclusive_or)
    assert report.summary["acc_no_bottleneck"] > 0.99 > 0.9 > report.summary["acc_head"]
    assert report.tables["class_performance"].groupby("model")["n"].sum().tolist() == [400, 400]
    report.save(tmp_path)
    assert "No bottleneck" in (tmp_path / "figures/classes.tex").read_text()


@pytest.mark.parametrize(
    ("head", "message"),
    [
        (lambda scores: 1 / 0, "fails on scores of the shape .*division by zero"),
        (lambda scores: scores.T, "returns the shape"),
        (lambda scores: scores, "logits for 4 classes, but the 3 classes are"),
        (lambda scores: np.where(scores[:, :3] > 2, np.nan, 0), "NaN"),
        (lambda scores: scores[:, :3] - scores[:, :3].mean(axis=0), "its own row alone"),
        (lambda scores: scores[:, :3].argmax(axis=1), "numbers of classes"),
        (WEIGHTS, "no function"),
    ],
)
def test_a_faulty_head_is_one_clear_error(head, message):
    with pytest.raises(InputError, match=f"^head: .*{message}"):
        audit(**GIVEN, classes=KINDS, head=head)


def test_a_head_that_did_not_make_the_predictions_is_refused():
    with pytest.raises(InputError, match="agrees with the predictions on only"):
        audit(**GIVEN, classes=KINDS, head=lambda scores: linear(expit(scores)), predictions=linear(SCORES))


def test_an_explanation_goes_through_the_head(here):
    Path("xor_head.py").write_text("head = lambda scores: -scores[:, 0] * scores[:, 1]")
    named(SCORES, [f"image{row}" for row in range(800)]).to_csv("scores.csv", index_label="id")
    arguments = "explain --scores scores.csv --head xor_head:head --id image7 --out why"
    said = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    assert f"class {int(exclusive_or(SCORES)[7] > 0)}" in said
    explanation = explain_row(load(Sources(scores="scores.csv", head=exclusive_or)), "image7", 0)
    shares = {each.concept: each.share for each in explanation.contributions}
    expected = np.abs((SCORES[7, :2] - SCORES[:, :2].mean(axis=0)) * SCORES[7, 1::-1])
    assert shares == pytest.approx(dict(zip("ab", expected / expected.sum(), strict=True)))


def test_a_torch_module_serves_as_it_is():
    import torch

    module = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(4, 3, bias=False))
    module[1].weight.data = torch.tensor(WEIGHTS[[1, 0, 2]], dtype=torch.float32)
    with pytest.raises(InputError, match=r"\.eval\(\)"):
        audit(**GIVEN, classes=KINDS, head=module)
    expected = audit(**GIVEN, classes=KINDS, head=linear).summary["acc_head"]
    assert audit(**GIVEN, classes=KINDS, head=module.eval()).summary["acc_head"] == expected
