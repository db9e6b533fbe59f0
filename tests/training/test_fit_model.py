import numpy as np
import pytest
from support.planted import concepts_in_features, named

from cbm_audit import InputError, audit, fit_model

VALUES, TRUTH, RNG = concepts_in_features(count=3)
SPLIT = np.repeat(["train", "test"], 300)
CLASSES = np.where(TRUTH[:, 0] == 1, "cat", "dog")


@pytest.mark.parametrize("method", ["pcbm", "lfcbm", "vlgcbm"])
def test_each_method_learns_the_concepts_from_the_training_rows_alone(method):
    poisoned = named(np.where(SPLIT[:, None] == "test", 1 - TRUTH, TRUTH))
    model = fit_model(VALUES, poisoned, method=method, classes=CLASSES, split=SPLIT)
    report = audit(VALUES, model=model, truth=named(TRUTH), classes=CLASSES, split=SPLIT)
    assert set(report.concepts["tracks_name"]) == {"shown"}
    assert report.concepts["cause"].tolist() == ["inseparable", "", ""]  # the class fixes the first
    assert (report.summary["head"], report.summary["acc_head"] > 0.9) == ("the model's own", True)


def test_scores_give_lfcbm_no_threshold_and_dropped_concepts_are_named():
    scores = named(TRUTH / 10 + RNG.normal(size=TRUTH.shape) / 50).assign(flat=0.2)
    with pytest.warns(UserWarning, match="1 of 4 concepts were dropped: 'flat'"):
        model = fit_model(VALUES, scores, method="lfcbm")
    assert (model.concept_names, np.isnan(model.thresholds).all()) == (["a", "b", "c"], True)


@pytest.mark.parametrize(
    ("method", "message"), [("pcbm", "these are scores"), ("vlgcbm", "outside 0 to 1"), ("lf-cbm", "Did you mean")]
)
def test_labels_that_a_method_cannot_use(method, message):
    with pytest.raises(InputError, match=message):
        fit_model(VALUES, VALUES[:, :2], method=method)
