import numpy as np
import pandas as pd

from cbm_audit import label_sheet


def test_with_a_split_only_test_rows_are_drawn(tmp_path):
    label_sheet(np.eye(100), ["fur"], tmp_path, budget=30, split=["train"] * 60 + ["test"] * 40)
    rows = pd.read_csv(tmp_path / "labels.csv")["id"].str.removeprefix("row ").astype(int)
    assert (rows.nunique(), rows.min() >= 60) == (30, True)
