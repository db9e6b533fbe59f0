"""Several raters' labels, as they are published."""

import numpy as np
import pandas as pd
import pytest

from cbm_audit import InputError
from cbm_audit.evidence.load import load
from cbm_audit.evidence.sources import Sources

RNG = np.random.default_rng(0)
IDS, NAMES = [f"pot{row:02}.jpg" for row in range(30)], ["cracked", "glazed"]
VOTES = RNG.integers(0, 2, (3, 30, 2))
SCORES = pd.DataFrame(RNG.normal(size=(30, 2)), IDS, NAMES)


def stacked(column):
    tables = [pd.DataFrame(own, columns=NAMES).assign(image_id=IDS, **{column: f"R{n}"}) for n, own in enumerate(VOTES)]
    return pd.concat(tables)[["image_id", column, *NAMES]]


def side_by_side(form):
    columns = {form.format(name, n + 1): VOTES[n, :, k] for k, name in enumerate(NAMES) for n in range(3)}
    return pd.DataFrame({"ID": IDS} | columns)


def batch_results(answer="Answer.{}.on"):
    rows = stacked("WorkerId").reset_index(drop=True)
    urls = "https://example.org/pots/" + rows["image_id"] + "?signature=1"
    table = pd.DataFrame({"HITId": "H" + rows["image_id"], "AssignmentId": rows.index, "WorkerId": rows["WorkerId"]})
    table = table.assign(AssignmentStatus="Approved", WorkTimeInSeconds=7, Approve=None, **{"Input.image_url": urls})
    table = table.assign(**{answer.format(name): rows[name] == 1 for name in NAMES})
    return pd.concat([table, table[:4].assign(WorkerId="careless", AssignmentStatus="Rejected")])


def truth_of(table, tmp_path, scores=SCORES, **reading):
    table.to_csv(tmp_path / "labels.csv", index=False)
    return load(Sources(scores=scores, truth=tmp_path / "labels.csv", reading=reading)).truth


@pytest.mark.parametrize(
    ("table", "reading"),
    [
        (stacked("rad_id"), {}),
        (stacked("Annotator"), {}),
        (stacked("who"), {"rater_column": "who"}),
        (stacked("reader").melt(["image_id", "reader"], var_name="concept"), {}),
        (side_by_side("{}_{}"), {}),
        (side_by_side("{} rater {}"), {}),
        (side_by_side("R{1}_{0}"), {}),
        (batch_results(), {}),
        (batch_results().rename(columns=str.upper), {}),
        (batch_results("Answer.{}.yes"), {}),
    ],
)
def test_each_form_gives_each_raters_votes(table, reading, tmp_path):
    np.testing.assert_array_equal(list(truth_of(table, tmp_path, **reading).raters.values()), VOTES)


@pytest.mark.parametrize(
    "table", [stacked("who"), stacked("who")[["image_id", "who", "cracked"]], side_by_side("{}_by_dr{}")]
)
def test_an_unknown_form_names_the_option_and_never_makes_raters_into_concepts(table, tmp_path):
    with pytest.raises(InputError, match="--rater-column") as refusal:
        truth_of(table, tmp_path)
    assert "--long-columns" not in str(refusal.value)


def test_annotators_who_only_shared_the_work_are_one_rater(tmp_path):
    table = stacked("annotator_id")[:30].assign(annotator_id=["A", "B"] * 15)
    assert not truth_of(table, tmp_path).raters


def test_numbered_values_of_one_attribute_are_not_raters(tmp_path):
    table = pd.DataFrame(np.eye(3)[np.arange(30) % 3], columns=["cracked_1", "cracked_2", "cracked_3"])
    truth = truth_of(table.assign(id=IDS, glazed=VOTES[0, :, 1]), tmp_path)
    assert not truth.raters and truth.counts[0] == 0
