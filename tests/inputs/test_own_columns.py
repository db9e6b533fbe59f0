"""The classes, split and groups in a table of labels are used without being named again."""

import warnings

import numpy as np
import pandas as pd
import pytest
from support.loading import loaded

from cbm_audit import InputError, audit, fit_model, label_sheet, name_units, repair
from cbm_audit.data.given import Activations
from cbm_audit.naming.inputs import read_inputs

ROWS = np.arange(900)
IDS = [f"{row}.jpg" for row in ROWS]
RNG = np.random.default_rng(0)
NAMES = ["wet", "red"]
LABELS = RNG.integers(0, 2, (len(ROWS), 2))
OWN = {"label": np.array(["gull", "crow", "wren"])[ROWS % 3], "split": np.where(ROWS % 30 < 15, "train", "test")}
OWN["group"] = ROWS // 3
TABLE = pd.DataFrame(LABELS, columns=NAMES).assign(id=IDS, **OWN)
IS_TRAIN = OWN["split"] == "train"
FEATURES = Activations(np.column_stack([LABELS, ROWS % 3]) + RNG.normal(0, 0.2, (len(ROWS), 3)), IDS)
# 'red' is right on the training rows alone.
SCORES = pd.DataFrame({"id": IDS, "wet": FEATURES.values[:, 0]})
SCORES["red"] = np.where(IS_TRAIN, FEATURES.values[:, 1], RNG.normal(0.5, 0.5, len(ROWS)))
PARTS = {"all rows": TABLE, "some rows": TABLE[:600], "test rows": TABLE[~IS_TRAIN], "training rows": TABLE[IS_TRAIN]}


def named(table):
    return dict.fromkeys(("classes", "split", "groups"), table)


def roles(evidence):
    return evidence.readings[-1].layout.roles


@pytest.mark.parametrize("part", PARTS)
def test_an_audit_is_the_same_as_with_the_columns_named(part):
    table = PARTS[part]
    report, expected = audit(scores=SCORES, truth=table), audit(scores=SCORES, truth=table, **named(table))
    pd.testing.assert_frame_equal(*(each.concepts.drop(columns="next_step") for each in (report, expected)))
    verdicts = ["not measurable"] * 2 if part == "training rows" else ["faithful", "unfaithful"]
    assert report.concepts["verdict"].tolist() == verdicts
    assert "classes in 'label', split in 'split', groups in 'group'" in str(report)
    assert any("--ignore split" in warning for warning in report.warnings) == (part != "all rows")


def test_names_are_judged_as_with_the_columns_named():
    report, expected = name_units(SCORES, truth=TABLE), name_units(SCORES, truth=TABLE, **named(TABLE))
    pd.testing.assert_frame_equal(report.concepts, expected.concepts)
    assert report.concepts["verdict"].tolist() == ["faithful", "unfaithful"]
    with pytest.raises(InputError, match="truth: its split has no test row.*--ignore split"):
        name_units(SCORES, truth=PARTS["training rows"])


@pytest.mark.parametrize("part", ["all rows", "some rows", "training rows"])
def test_a_fit_is_judged_as_with_the_columns_named(part):
    table = PARTS[part]
    with pytest.warns(UserWarning) as said:
        model = fit_model(FEATURES, table, method="probe")
    assert any("the split from 'split'" in str(each.message) for each in said)
    with warnings.catch_warnings(action="ignore"):
        expected = fit_model(FEATURES, table, method="probe", **named(table))
    pd.testing.assert_frame_equal(model.evaluation, expected.evaluation)
    assert len(model.fitted[0].ids) == (table["split"] == "train").sum()


def test_a_fit_to_test_rows_alone_does_without_their_split():
    with pytest.warns(UserWarning) as said:
        model = repair(FEATURES, truth=PARTS["test rows"])
    assert any("doesn't use its split" in str(each.message) for each in said)
    assert model.concept_names == NAMES


def test_rows_that_the_table_lacks_never_judge_and_only_a_fit_learns_from_them():
    table, groups = TABLE[:600], np.where(ROWS == 899, 5, OWN["group"])  # the group 5 has test rows
    audited, fitted = (loaded(FEATURES, hold, truth=table, groups=groups).samples for hold in ("audit", "labeller"))
    assert not (audited.is_train | audited.is_test | fitted.is_test)[600:].any()
    assert fitted.is_train[600:].tolist() == [True] * 299 + [False]
    assert (audited.codes[600:] == -1).all()


def test_a_sheet_draws_the_rows_that_the_table_lacks(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        label_sheet(FEATURES, None, tmp_path, budget=50, truth=TABLE[:600])
    assert set(pd.read_csv(tmp_path / "labels.csv")["id"][:50]) <= set(IDS[600:])


def test_a_named_source_wins_and_an_ignored_column_is_off():
    evidence = loaded(FEATURES, truth=TABLE, classes=ROWS % 2, reading={"ignore": ["split"]})
    assert roles(evidence) == {"groups": "group"}
    assert (evidence.samples.class_names, evidence.samples.has_split) == (["0", "1"], False)


def test_a_labellers_table_gives_an_audit_no_columns():
    assert roles(loaded(FEATURES, surrogate=TABLE)) == {}


@pytest.mark.parametrize(
    ("column", "reading", "role"),
    [
        ({"partition": OWN["split"]}, {}, "split"),
        ({"fold": OWN["split"]}, {}, "split"),
        ({"subset": ROWS % 3}, {"split_codes": {0: "train", 1: "test", 2: "test"}}, "split"),
        ({"bird": OWN["label"]}, {"class_column": "bird"}, "classes"),
        ({"group": OWN["group"]}, {"class_column": "group"}, "classes"),
        ({"Class": ROWS % 2}, {}, "classes"),
    ],
)
def test_each_column_that_is_recognised(column, reading, role):
    evidence = loaded(FEATURES, truth=TABLE[["id", *NAMES]].assign(**column), reading=reading)
    assert (evidence.concepts, roles(evidence)) == (NAMES, {role: next(iter(column))})


@pytest.mark.parametrize(
    "column",
    [{"group": ROWS % 2}, {"group": OWN["label"]}, {"set": ROWS % 2}, {"target": ROWS % 2}, {"y": OWN["label"]}],
)
def test_a_concept_is_never_taken(column):
    reading = {"split_codes": {0: "train", 1: "test"}}
    evidence = loaded(FEATURES, truth=TABLE[["id", *NAMES]].assign(**column), reading=reading)
    assert (roles(evidence), evidence.concepts[2].partition("=")[0]) == ({}, next(iter(column)))


def test_a_column_that_the_model_has_as_a_concept_is_not_its_classes(tmp_path):
    np.savez(tmp_path / "model.npz", weights=np.eye(3), names=[*NAMES, "label"])
    evidence = loaded(FEATURES, model=tmp_path / "model.npz", truth=TABLE.assign(label=ROWS % 2))
    assert list(roles(evidence)) == ["split", "groups"]


def test_codes_of_unknown_meaning_are_no_side_and_the_note_names_the_option():
    evidence = loaded(FEATURES, truth=TABLE.assign(split=ROWS % 3))
    assert not evidence.samples.has_split
    assert any("--split-code" in note for note in evidence.notes)
    samples = loaded(FEATURES, truth=TABLE.assign(split=np.where(IS_TRAIN, "extra", "test"))).samples
    np.testing.assert_array_equal(samples.is_test, ~IS_TRAIN)


def test_raters_give_the_columns_together_and_where_they_differ_it_is_unknown():
    first, second = TABLE[:600], TABLE[300:].assign(label=np.where(ROWS == 300, "tern", OWN["label"])[300:])
    in_one = pd.concat([first.assign(rater="a"), second.assign(rater="b")], ignore_index=True)
    for truth in ({"a": first, "b": second}, in_one):
        samples = loaded(FEATURES, truth=truth).samples
        assert np.flatnonzero(samples.codes < 0).tolist() == [300]
        np.testing.assert_array_equal(samples.is_test, ~IS_TRAIN)


def test_the_inputs_of_naming_hold_the_activations_and_the_model():
    given = dict.fromkeys(("surrogate", "split", "groups", "classes")) | {"truth": TABLE}
    inputs = read_inputs(None, given | {"activations": FEATURES, "model": np.eye(3)}, {})
    samples = inputs.evidence.samples
    np.testing.assert_array_equal(samples.activations.values, FEATURES.values[samples.positions])
    np.testing.assert_array_equal(inputs.evidence.model.directions, np.eye(3))
