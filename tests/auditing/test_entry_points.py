"""The same evidence gives the same verdicts, whichever call judges it."""

import numpy as np
import pandas as pd
import pytest
from support import studies

import cbm_audit
from benchmarks import entry_points
from benchmarks.entry_points import Inputs, Subject
from cbm_audit.data.verdict import REQUIREMENTS
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.linear import Linear

ROWS = 900
EXPECTED = {
    "good": "faithful",
    "useless": "unfaithful",
    "inverted": "unfaithful",
    "fixed by class": "at risk",
    "twin": "at risk",
    "its twin": "at risk",
}
JUDGED = ["concept", "verdict", *REQUIREMENTS]


def planted(seed):
    """A concept of each kind in a random order, on rows with a split, classes, groups and copies across the split."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(4, size=ROWS)
    truth = pd.DataFrame(rng.random((ROWS, 6)) < rng.uniform(0.3, 0.6, 6), columns=list(EXPECTED)) * 1.0
    truth = truth.assign(**{"fixed by class": classes % 2 * 1.0, "its twin": truth["twin"]})
    truth = truth[list(rng.permutation(truth.columns))]
    strengths = truth.columns.map({"useless": 0, "inverted": -6}).fillna(6).to_numpy(float)
    values = np.hstack([truth * strengths, np.zeros((ROWS, 18))]) + rng.normal(size=(ROWS, 24))
    rows = np.r_[: ROWS - 30, :30]
    model = ConceptModel(list(truth.columns), (Linear(np.eye(24)[:6], np.zeros(6)),), np.full(6, np.nan))
    groups = np.char.add("patient ", (np.arange(ROWS) // 2).astype(str))
    columns = {"class": classes[rows], "split": np.repeat(["train", "test"], [400, ROWS - 400]), "group": groups}
    return Subject(values[rows], truth.to_numpy()[rows], model, columns)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("entry_point", entry_points.ENTRY_POINTS[:-2], ids=lambda function: function.__name__)
@pytest.mark.slow
def test_a_given_model_gets_its_planted_verdicts(entry_point, seed, tmp_path):
    found = entry_points.verdicts(entry_point, Inputs(planted(seed), tmp_path)).to_dict()
    expected = EXPECTED
    if entry_point is entry_points.name_units:  # a unit is named after the first of two twins, and never inverted
        expected = EXPECTED | dict.fromkeys(("useless", "inverted", "twin"), "refused")
    assert found == expected


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("test_rows", [30, 120, 500])
@pytest.mark.slow
def test_a_fit_a_repair_and_a_study_judge_their_model_as_an_audit_does(test_rows, here):
    inputs = Inputs(planted(test_rows), here)
    values = inputs.activations
    table = inputs.table.assign(split=np.where(np.arange(ROWS)[::-1] < 30 + test_rows, "test", "train"))

    def audited(model):
        return cbm_audit.audit(values, model=model, truth=table).concepts[JUDGED]

    fitted = cbm_audit.fit_model(values, table, method="pcbm")
    assert set(fitted.evaluation["verdict"]) == {"faithful", "at risk", "unfaithful"}
    pd.testing.assert_frame_equal(fitted.evaluation[JUDGED], audited(fitted))
    repaired = cbm_audit.repair(values, truth=table, model=inputs.subject.model)
    pd.testing.assert_frame_equal(repaired.evaluation[JUDGED], audited(repaired))

    np.savez("values.npz", ids=inputs.ids.to_numpy(str), activations=values)
    table.to_csv("labels.csv")
    config = {
        "study": "same",
        "seeds": [0],
        "datasets": {"task": {"kind": "arrays", "path": "values.npz", "labels": "labels.csv"}},
        "models": {"pcbm": {"method": "pcbm", "source": "task"}},
        "experiments": {"audit": {"kind": "audit"}},
    }
    root = studies.run_here(config, until="audit")
    in_study = pd.read_csv(root / "experiments/audit/pcbm/concepts.csv").fillna("")
    assert in_study["verdict"].tolist() == fitted.evaluation["verdict"].tolist()
    if test_rows >= 50:  # with fewer, the study cross-validates its method, which its saved model can't
        assert (
            in_study[JUDGED].to_numpy().tolist() == audited(next(root.rglob("seed0.safetensors"))).to_numpy().tolist()
        )
