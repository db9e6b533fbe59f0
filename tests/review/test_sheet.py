import numpy as np
import pandas as pd
import pytest

from cbm_audit import InputError, label_sheet


def test_with_a_split_only_test_rows_are_drawn(tmp_path):
    label_sheet(np.eye(100), ["fur"], tmp_path, budget=30, split=["train"] * 60 + ["test"] * 40)
    rows = pd.read_csv(tmp_path / "labels.csv")["id"].str.removeprefix("row ").astype(int)
    assert (rows.nunique(), rows.min() >= 60) == (30, True)


@pytest.mark.parametrize(("budget", "scored"), [(15, 15), (30, 20)])
def test_rows_that_the_labeller_scored_are_drawn_first(tmp_path, budget, scored):
    labels = pd.DataFrame({"fur": [0, 1] * 10 + [np.nan] * 80})
    label_sheet(np.eye(100), ["fur"], tmp_path, budget=budget, surrogate=labels)
    rows = pd.read_csv(tmp_path / "labels.csv")["id"].str.removeprefix("row ").astype(int)
    assert (rows.nunique(), (rows < 20).sum()) == (budget, scored)


@pytest.mark.parametrize(("row_id", "concept"), [("a\x07.png", "fur"), ("a.png", "f\x01ur")])
def test_a_control_character_is_named_and_nothing_is_written(tmp_path, row_id, concept):
    with pytest.raises(InputError, match="control character"):
        label_sheet({"activations": np.eye(2), "ids": [row_id, "b.png"]}, [concept], tmp_path / "sheet", budget=2)
    assert not list(tmp_path.glob("sheet/*"))
