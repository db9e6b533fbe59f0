"""Programs written against each release, and the models that release 8d1c87a saved. Only public calls are used."""

import json
import runpy
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cbm_audit

FIXTURES = Path(__file__).parent / "fixtures"


def keys(value, place=""):
    """The path of every key in nested dicts and lists."""
    if isinstance(value, dict):
        return {path for key in value for path in (f"{place}{key}", *keys(value[key], f"{place}{key}."))}
    if isinstance(value, list):
        return {path for item in value for path in keys(item, place)}
    return set()


@pytest.mark.parametrize("release", ["9eb5366", "8d1c87a", "7456617"])
@pytest.mark.slow
def test_a_program_of_each_release_runs_and_finds_every_name_that_it_found_then(here, release):
    program = FIXTURES / "programs" / f"release_{release}.py"
    found = runpy.run_path(str(program))["main"](keys)
    released = json.loads(program.with_suffix(".json").read_text())
    lost = {result: sorted(set(names) - found[result]) for result, names in released.items()}
    assert {result: names for result, names in lost.items() if names} == {}


@pytest.fixture
def saved(here):
    """Simulated activations.npz, truth.csv and surrogate.csv of 300 rows, and three models made from all of them.

    `fitted` is from fit_model, `repaired` from repair with truth.csv, and `reviewed` from repair of `fitted` with the
    folder review/, whose answers are also in answers.csv. NAME.npz, NAME.csv and review.csv hold what each gave then.
    """
    with tarfile.open(FIXTURES / "models_8d1c87a.tar.xz") as archive:
        archive.extractall(filter="data")


@pytest.mark.parametrize("name", ["fitted", "repaired", "reviewed"])
def test_a_saved_model_gives_what_it_gave_then_and_still_does_once_saved_again(saved, name):
    then, model = np.load(f"{name}.npz"), cbm_audit.load_model(f"{name}.safetensors")
    model.save("again.safetensors")
    for each in (model, cbm_audit.load_model("again.safetensors")):
        assert list(each.concept_names) == ["fur", "wings", "beak"]
        np.testing.assert_allclose(each.concept_scores("activations.npz"), then["scores"], atol=1e-5)
        np.testing.assert_allclose(each.logits("activations.npz"), then["logits"], atol=1e-5)
        if name != "fitted":
            evaluation = pd.read_csv(f"{name}.csv")
            pd.testing.assert_frame_equal(each.evaluation[evaluation.columns], evaluation, check_dtype=False)


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize(("name", "truth"), [("repaired", "truth.csv"), ("reviewed", "review")])
def test_a_saved_repair_gets_no_pass_on_the_labels_that_it_was_fitted_on(saved, name, truth, saved_again):
    model = Path(f"{name}.safetensors")
    if saved_again:
        cbm_audit.load_model(model).save(model := Path("again.safetensors"))
    report = cbm_audit.audit("activations.npz", model=model, truth=truth)
    assert report.concepts["verdict"].tolist() == ["not measurable"] * 3


def test_a_saved_repair_knows_its_rows_without_ids_and_would_pass_if_it_did_not(saved):
    activations, truth = np.load("activations.npz")["activations"], pd.read_csv("truth.csv")[["fur", "wings", "beak"]]
    report = cbm_audit.audit(activations, model="repaired.safetensors", truth=truth)
    assert report.concepts["verdict"].tolist() == ["not measurable"] * 3
    scores = pd.DataFrame(np.load("repaired.npz")["scores"], columns=truth.columns)
    assert "faithful" in cbm_audit.audit(scores=scores, truth=truth).concepts["verdict"].tolist()


def test_a_saved_review_opens_with_all_its_answers(saved):
    review = cbm_audit.Review("review", activations="activations.npz", model="fitted.safetensors")
    columns = ["concept", "n_truth", "auroc"]
    then = pd.read_csv("review.csv")[columns]
    pd.testing.assert_frame_equal(review.report().concepts[columns], then, check_dtype=False, atol=1e-3)
