import json

import numpy as np
import pandas as pd
import pytest
from support.planted import concepts_in_features, first_rows, flip, named

from cbm_audit import InputError, audit, example_data
from cbm_audit.data.given import Activations
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.linear import Linear


def verdicts(*arguments, **options):
    return audit(*arguments, **options).concepts["verdict"].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_the_example_gets_its_planted_verdicts(seed):
    table = audit(**example_data(seed)).concepts.set_index("concept")
    assert table["verdict"].drop("tree").tolist() == ["at risk", "faithful", "unfaithful", "not measurable"]
    assert table["cause"]["water"] == "inseparable"  # the class says whether there is water
    assert table.loc["tree", "verdict"] in ("unfaithful", "at risk")  # a coin's interval on 400 rows can reach 0.6
    assert "more often when 'water' is present" in table.loc["boat", "reason"]


@pytest.mark.parametrize("rows", [50, 100, 1000, 6000])
@pytest.mark.slow
def test_useless_labellers_are_never_faithful(rows):
    values, truth, rng = concepts_in_features(rows=rows, count=10)
    for labels in (
        rng.random(truth.shape) < 0.5,
        rng.random(truth.shape),
        0 * truth,
        0 * truth + 1,
        1 - truth,
        flip(truth, 0.9, rng),
    ):
        found = set(verdicts(values, surrogate=labels, truth=truth))
        assert "faithful" not in found
        assert rows < 1000 or found == {"unfaithful"}


def test_small_systematic_errors_are_not_unfaithful_however_many_rows():
    values, truth, _ = concepts_in_features(rows=20_000)
    table = audit(
        values, surrogate=np.where(values[:, :1] > np.quantile(values[:, 0], 0.99), 1 - truth, truth), truth=truth
    ).concepts
    assert table["systematic"].all()
    assert set(table["verdict"]) == {"faithful"}


def test_large_random_errors_are_not_unfaithful():
    values, truth, rng = concepts_in_features(rows=2000, count=10)
    found = verdicts(values, surrogate=flip(truth, 0.25, rng), truth=truth)
    assert "unfaithful" not in found
    assert found.count("faithful") >= 8


def test_a_confusion_that_wide_activations_hide_still_blocks_a_pass():
    rng = np.random.default_rng(0)
    truth = (rng.random((200, 10)) < 0.4) * 1.0
    values = rng.normal(size=(200, 2048)) + np.pad(4 * truth, ((0, 0), (0, 2038)))
    assert "faithful" not in verdicts(
        values, surrogate=np.where(rng.random(truth.shape) < 0.4, np.roll(truth, 1, 1), truth), truth=truth
    )


def test_too_few_labels_is_not_measurable_and_rules_can_be_set():
    values, truth, _ = concepts_in_features()
    known = first_rows(truth, 40)
    assert set(verdicts(values, surrogate=truth, truth=known)) == {"not measurable"}
    assert set(verdicts(values, surrogate=truth, truth=known, rules={"min_truth": 30})) == {"faithful"}
    assert set(verdicts(values, surrogate=0 * truth, truth=0 * truth)) == {"not measurable"}
    with pytest.raises(InputError, match="Did you mean 'min_truth'"):
        audit(values, rules={"min_truths": 30})


@pytest.mark.parametrize("rule", [1.5, "prevalence:0.35", "tuned", {"a": 1.5, "B": 1.5, "c": 1.5, "d": 1.5}, [1.5] * 4])
def test_thresholds_turn_scores_into_labels(rule):
    values, truth, rng = concepts_in_features()
    scores = named(3 * truth + rng.normal(size=truth.shape) / 3)
    report = audit(values, surrogate=scores, truth=truth, thresholds=rule)
    assert (report.concepts["error"] < 0.05).all()
    assert any("optimistic" in warning for warning in report.warnings) == (rule == "tuned")


def test_scores_without_thresholds_have_no_rates_and_are_judged_by_auroc():
    values, truth, rng = concepts_in_features()
    report = audit(values, surrogate=0.2 + truth / 20 + rng.normal(size=truth.shape) / 100, truth=truth)
    assert report.concepts["miss_rate"].isna().all()
    assert set(report.concepts["verdict"]) == {"faithful"}
    assert "label_rates" in report.skipped


@pytest.fixture
def bottleneck():
    """Feature k holds concept k. The model's 'a' is right, 'b' reads concept c, 'c' reads b, and 'd' has a bad bias."""
    rng = np.random.default_rng(0)
    truth = (rng.random((800, 4)) < 0.5) * 1.0
    values = np.hstack([6 * truth - 3, np.zeros((800, 26))]) + rng.normal(size=(800, 30))
    head = Linear(np.array([[-1.0, 0, -1, 0], [-1, 0, 1, 0], [1, 0, -1, 0], [1, 0, 1, 0]]), np.zeros(4))
    layer = Linear(np.eye(30)[[0, 2, 1, 3]], np.array([0, 0, 0, 9.0]))
    names = ["zebra", "cat", "dog", "ant"]
    model = ConceptModel(list("abcd"), (layer,), np.zeros(4), head, names)
    table = pd.DataFrame({"class": names, "a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "c": 0, "d": 0})
    return {
        "activations": values,
        "truth": named(truth),
        "model": model,
        "classes": np.array(names)[(truth @ [2, 1, 0, 0]).astype(int)],
        "class_concepts": table,
    }


def test_an_accurate_model_with_swapped_concepts(bottleneck):
    report = audit(**bottleneck)
    table = report.concepts
    assert table["verdict"].tolist() == ["at risk", "unfaithful", "unfaithful", "at risk"]
    assert table.loc[0, ["tracks_name", "cause"]].tolist() == ["shown", "inseparable"]  # the class fixes it
    assert "threshold is off" in table["reason"][3]
    assert table["cosine"].tolist() == pytest.approx([1, 0, 0, 1], abs=0.15)
    assert (report.summary["acc_head"], report.summary["acc_oracle"]) == pytest.approx((1, 0.5), abs=0.05)
    assert table["harm"].tolist() == pytest.approx([0, 0, 0.5, 0], abs=0.06)  # the head ignores 'b'
    assert report.interventions["most_harmful_first"].tolist() == pytest.approx([1, 0.5, 0.5, 0.5, 0.5], abs=0.05)
    assert report.summary["random_directions"]["gain_low"] > 0
    assert "may have been trained on these rows" in report.warnings[0]


def test_a_table_without_class_names_follows_the_models_classes(bottleneck):
    expected = audit(**bottleneck).summary["acc_oracle"]
    bare = bottleneck["class_concepts"].drop(columns="class").to_numpy()
    assert audit(**bottleneck | {"class_concepts": bare}).summary["acc_oracle"] == expected


def test_a_split_keeps_training_rows_out_of_the_measurement(bottleneck):
    split = np.repeat(["train", "test"], 400)
    bottleneck["truth"].loc[400:, "a"] = 1 - bottleneck["truth"].loc[400:, "a"]
    report = audit(**bottleneck, split=split)
    assert report.concepts["auroc"][0] < 0.01
    assert not report.warnings


def test_random_directions_are_no_better_than_random_directions():
    values, truth, rng = concepts_in_features(count=3, width=12)
    found = audit(values, model=rng.normal(size=(8, 12)), classes=truth @ [4, 2, 1]).summary["random_directions"]
    assert found["gain_low"] < 0.03
    assert found["acc_random"] > 0.6
    assert found["nec_random"] == pytest.approx(found["nec_concepts"], rel=0.1)


def test_shift_is_found_along_the_shifted_concept_only(bottleneck):
    values, truth = bottleneck["activations"], bottleneck["truth"]
    source = values[400:] + 20 * np.eye(30)[0]
    for extra in ({"model": np.eye(30)[:4]}, {}):
        report = audit(values[:400], auxiliary=source, auxiliary_labels=truth[400:].to_numpy(), **extra)
        assert report.summary["divergence"]["low"] > 1.8
        assert report.concepts["verdict"][0] == "at risk"
    assert verdicts(values[:400], auxiliary=source, model=np.eye(30)[:4])[1:] == ["not measurable"] * 3


def test_features_from_another_backbone_are_refused_or_warned_of():
    values = np.random.default_rng(0).normal(size=(200, 3))
    model = ConceptModel(
        list("abc"), (Linear(np.eye(3), np.zeros(3)),), np.zeros(3), space="one", scores_are_standardised=True
    )
    with pytest.raises(InputError, match="trained on other features"):
        audit(Activations(values, space="two"), model=model)
    assert ["another backbone" in str(audit(v, model=model).warnings) for v in (values, 3 * values + 2)] == [
        False,
        True,
    ]


def test_activations_alone_list_every_check_as_skipped(tmp_path):
    report = audit(np.eye(5))
    assert set(report.skipped) == {
        *("model_inputs", "score_use", "rivals", "probe", "reliance", "auxiliary_accuracy"),
        *("label_agreement", "confusions", "label_projection"),
        *("surrogate_errors", "label_rates", "follows_class", "divergence", "divergence_by_concept"),
        *("model_concepts", "concept_accuracy", "direction_alignment", "random_directions"),
        *("head", "no_bottleneck", "oracle_head", "harm", "interventions"),
    }
    assert report.skipped["surrogate_errors"] == "needs surrogate and truth"
    report.save(tmp_path)
    assert (tmp_path / "concepts.csv").read_text() == (
        "concept,verdict,reason,n_truth,cause,next_step,held_out,tracks_name,separable,right_place\n"
    )


def test_saved_files_hold_null_for_undefined(tmp_path):
    report = audit(**example_data())
    report.save(tmp_path)
    content = json.loads((tmp_path / "report.json").read_text(), parse_constant=pytest.fail)
    assert (content["concepts"][0]["p_value"], content["concepts"][0]["systematic"], content["seed"]) == (None, None, 0)
    assert pd.read_csv(tmp_path / "concepts.csv")["p_value"].isna().tolist() == [True, False, False, False, True]
    assert report._repr_html_().startswith("<iframe srcdoc=")


def test_a_rare_concept_that_a_confusion_swamps_is_not_faithful():
    rng = np.random.default_rng(0)
    truth = (rng.random((3000, 2)) < [0.01, 0.03]) * 1.0
    values = rng.normal(size=(3000, 32)) + np.pad(4 * truth, ((0, 0), (0, 30)))
    table = audit(values, surrogate=np.column_stack([truth.max(axis=1), truth[:, 1]]), truth=truth).concepts
    assert table["verdict"].tolist() == ["unfaithful", "faithful"]
    assert "when 'concept_1' is present" in table["reason"][0]


def test_rows_in_the_wrong_order_get_a_warning():
    values, truth, _ = concepts_in_features(count=10)
    assert "wrong order" in audit(values, surrogate=truth, truth=truth[::-1]).warnings[-1]
    assert audit(values, surrogate=truth, truth=truth).warnings == []


def test_thresholds_as_a_dataframe_or_a_missing_file():
    values, truth, _ = concepts_in_features(count=2)
    table = pd.DataFrame({"concept": ["b", "a"], "threshold": [9, 2.5]})
    found = audit(values, surrogate=named(truth) + 2, truth=named(truth), thresholds=table).concepts
    assert found["miss_rate"].tolist() == [0, 1]
    with pytest.raises(InputError, match="cuts.csv: no such file"):
        audit(values, surrogate=truth + 2, thresholds="cuts.csv")


def test_a_head_that_cannot_be_fitted_says_so_for_the_checks_that_need_it():
    values, truth, _ = concepts_in_features()
    split = ["test"] * len(values)
    skipped = audit(values, model=np.eye(4, values.shape[1]), truth=truth, classes=truth[:, 0], split=split).skipped
    assert skipped["harm"] == skipped["interventions"] == skipped["head"]


def test_two_of_three_values_count_as_two_concepts():
    rng = np.random.default_rng(0)
    truth = (
        pd.get_dummies(
            pd.DataFrame({"colour": rng.integers(3, size=300), "size": rng.integers(2, size=300)}).astype(str),
            prefix_sep="=",
        )
        * 1.0
    )
    truth = truth.drop(columns="colour=2")
    assert str(audit(scores=9 * truth + rng.normal(size=truth.shape), truth=truth)).startswith("3 concepts")
