"""Audits that hold only some rows. The limit is lowered, so that the same inputs can also be audited whole."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from cbm_audit import InputError, Review, audit, repair
from cbm_audit.cli import app
from cbm_audit.evidence import sampling
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.linear import Linear

ROWS, NAMES = 9000, ["a", "b", "wrong", "rare", "dead"]
RNG = np.random.default_rng(0)
IDS = [f"image{row}" for row in range(ROWS)]
TRUTH = pd.DataFrame((RNG.random((ROWS, 3)) < 0.4) * 1.0, IDS, NAMES[:3])
VALUES = np.column_stack([4 * TRUTH + RNG.normal(size=(ROWS, 3)), RNG.random(ROWS)]).astype(np.float32)
VALUES[4322, 3] = 50  # the only row on which "rare" fires
MODEL = ConceptModel(
    NAMES,
    (Linear(np.eye(4)[[0, 1, 0, 3, 3]], np.zeros(5)),),
    np.array([2, 2, 2, 10, 100.0]),
    Linear(np.array([[0, 0, 0, 0, 0], [1, 0, 0, 0, 0.0]]), np.array([0, -2.0])),
)
COMMON = {"classes": TRUTH["a"].astype(int), "split": pd.Series(np.where(np.arange(ROWS) % 3, "train", "test"), IDS)}
ACTIVATIONS = {"activations": da.from_array(VALUES, chunks=500), "ids": IDS}
LABELLED = TRUTH.iloc[::15]


@pytest.fixture
def low_limit(monkeypatch):
    monkeypatch.setattr(sampling, "HELD_CELLS", 10_000)


def test_a_sampled_audit_says_so_and_agrees_with_the_whole_one(monkeypatch):
    whole = audit(ACTIVATIONS, model=MODEL, truth=LABELLED, **COMMON)
    monkeypatch.setattr(sampling, "HELD_CELLS", 10_000)
    part = audit(ACTIVATIONS, model=MODEL, truth=LABELLED, **COMMON)
    assert len(part._case.samples) < 2600
    assert "image4322" not in part._case.samples.ids
    assert "too many to hold" in " ".join(part.warnings) and "too many" not in " ".join(whole.warnings)
    assert "5 concepts on 9,000 rows" in str(part)
    same = ["verdict", "cause", "n_truth", "auroc", "auroc_low", "average_precision", "auroc_apart", "dead"]
    pd.testing.assert_frame_equal(part.concepts[same], whole.concepts[same])
    assert part.concepts["dead"].tolist() == [False, False, False, False, True]
    right = (VALUES[:, 0] > 2) == TRUTH["a"]
    assert part.summary["acc_head"] == whole.summary["acc_head"] == pytest.approx(right.iloc[::3].mean())


def test_large_scores_and_labels_are_joined_by_id_without_being_read_whole(low_limit):
    order = RNG.permutation(ROWS)
    ids, scores = [IDS[row] for row in order], MODEL.concept_scores(VALUES)[order]
    report = audit(
        ACTIVATIONS,
        scores={"scores": da.from_array(scores, chunks=500), "ids": ids, "names": NAMES},
        surrogate={
            "labels": da.from_array(2 * TRUTH.to_numpy()[order] - 1, chunks=500),
            "ids": ids,
            "names": NAMES[:3],
        },
        truth=LABELLED,
        predictions=pd.Series((np.arange(ROWS) >= 900) == TRUTH["a"], IDS).astype(int),
        **COMMON,
    )
    assert report.concepts["cause"].tolist()[:3] == ["inseparable", "", "reads_concept"]
    assert report.concepts["error"].tolist()[:3] == [0, 0, 0]
    assert "-1 was read as absent" in " ".join(report.warnings)
    assert report.summary["acc_head"] == 0.9


def test_a_bad_value_in_a_large_array_is_named_by_its_own_row(low_limit):
    scores = MODEL.concept_scores(VALUES)
    scores[8985, 1] = np.inf
    with pytest.raises(InputError, match="row 8985, column 'b': inf is not finite"):
        audit(scores={"scores": scores, "ids": IDS, "names": NAMES}, truth=LABELLED)


@pytest.mark.parametrize("activations", [ACTIVATIONS, VALUES], ids=["with ids", "without"])
def test_a_review_of_a_large_set_reopens_and_serves_an_audit(low_limit, tmp_path, activations):
    review = Review(tmp_path, activations=activations, model=MODEL, top=1)
    while len(questions := review.questions()):
        rows = questions["id"].str.removeprefix("image").astype(int)
        review.answer(questions.assign(present=TRUTH["a"].to_numpy()[rows]))
    assert Review(tmp_path, activations=activations, model=MODEL, top=1).questions().empty
    split = np.where(np.arange(ROWS) < 100, "train", "test")  # which draws another sample
    assert audit(activations, model=MODEL, truth=tmp_path, split=split).concepts["verdict"][0] == "faithful"


def test_any_image_of_a_large_set_can_be_explained(low_limit, tmp_path):
    np.savez(tmp_path / "a.npz", activations=VALUES, ids=IDS)
    MODEL.save(tmp_path)
    files = ["--activations", f"{tmp_path}/a.npz", "--model", str(tmp_path), "--out", f"{tmp_path}/out"]
    for row in range(4321, 4326):  # most of which aren't in the sample
        said = CliRunner().invoke(app, ["explain", *files, "--id", IDS[row]]).stdout
        assert f"The model says 'class {int(VALUES[row, 0] > 2)}'" in said


def test_what_must_be_held_whole_is_refused_by_its_size(low_limit, monkeypatch):
    monkeypatch.setattr(sampling, "MAX_CELLS", 20_000)
    audit(ACTIVATIONS, model=MODEL, truth=LABELLED)
    with pytest.raises(InputError, match="9,000 rows of 5 concepts .* the limit here is 20,000"):
        audit(ACTIVATIONS, model=MODEL, truth=TRUTH)
    with pytest.raises(InputError, match="9,000 rows of 5 concepts"):
        repair(ACTIVATIONS, model=MODEL, truth=TRUTH)
