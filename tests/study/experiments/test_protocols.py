import numpy as np
import pandas as pd
import pytest

from cbm_audit import InputError
from cbm_audit.core.thresholds import parse_rule
from cbm_audit.data.given import Activations, Labels
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.data.samples import Samples
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import with_labeller, with_samples
from cbm_audit.study.experiments import paper, shift, surrogate_errors
from cbm_audit.training.flips import Flips
from cbm_audit.training.lfcbm import train_lfcbm
from cbm_audit.training.pcbm import train_pcbm
from cbm_audit.training.vlgcbm import train_vlgcbm

NAMES = ["a", "b"]


def domain(name, offset=0.0, prevalence=0.5, seed=0, rows=1200):
    """Concept k adds 8 to feature k; `offset` moves the last feature."""
    rng = np.random.default_rng(seed)
    truth = (rng.random((rows, 2)) < prevalence) * 1.0
    values = rng.normal(size=(rows, 4)) + np.column_stack([8 * truth, np.zeros(rows), np.full(rows, offset)])
    train, activations = np.arange(rows) % 3 > 0, Activations(values, [str(r) for r in range(rows)])
    return Evidence.of(
        Samples.of(name, activations, is_train=train, is_test=~train, has_split=True),
        NAMES,
        truth=LabelSample.of_table(truth),
    )


def algorithm_1(source, target, negatives="target", sample="natural"):
    options = {"examples": 200, "c": 0.1, "negatives": negatives, "target_sample": sample, "seed": 0}
    return shift.shift_by_concept(source, target, NAMES, **options).mean(numeric_only=True)


def test_algorithm_1_against_closed_forms():
    task, far = domain("task"), domain("far", offset=60, seed=1)
    same = algorithm_1(task, task)
    assert (same["divergence"], same["generalization_error"]) == pytest.approx((0, 0), abs=0.15)
    # The vector learns the domain and so misses every positive. The auxiliary set's negatives are target rows, and
    # the best discriminator tells them from the target's positives only.
    shifted = algorithm_1(far, task)
    assert (shifted["divergence"], shifted["generalization_error"]) == pytest.approx((1, 0.5), abs=0.15)
    assert algorithm_1(far, task, "auxiliary")["divergence"] == pytest.approx(2, abs=0.02)


def test_the_diagonal_shows_prevalence_unless_the_target_sample_is_balanced():
    rare = domain("rare", prevalence=0.1, rows=5000)
    assert algorithm_1(rare, rare)["divergence"] == pytest.approx(0.8, abs=0.15)
    assert algorithm_1(rare, rare, sample="balanced")["divergence"] == pytest.approx(0, abs=0.15)


def test_no_row_is_used_twice_when_source_is_target():
    task = domain("task")
    rows = np.concatenate(shift._draw((task, task, task), "a", 200, "natural", 0))
    assert len(set(rows)) == len(rows) == 800


def test_no_fit_sees_a_test_row():
    task = Flips(kind="flips", rate=0.2).label(domain("task"), "noise", 0)
    poisoned = with_samples(
        task, activations=Activations(np.where(task.samples.is_test[:, None], 99, task.samples.activations.values))
    )
    for train in (
        lambda d: train_pcbm(d, d, examples=50, c=0.1, negatives="target", seed=0),
        lambda d: train_lfcbm(d, min_top_score=None, min_similarity=None, seed=0),
        lambda d: train_vlgcbm(d, soft_labels=False, positive_weight=1, l2=1e-3, seed=0),
    ):
        model = train(task).model
        np.testing.assert_array_equal(train(poisoned).model.directions, model.directions)
        assert ((model.concept_scores(task.samples.activations) > model.thresholds) == task.truth.table).mean() > 0.97


def test_dropped_concepts_are_reported():
    task, rng = domain("task"), np.random.default_rng(0)
    scores = np.column_stack([task.truth.table[:, 0], task.truth.table[:, 1] / 10, rng.random(1200), np.ones(1200)])
    task = with_labeller(task, "clip", Labels(scores, names=["good", "faint", "noise", "flat"]), parse_rule("median"))
    trained = train_lfcbm(task, min_top_score=0.25, min_similarity=0.45, seed=0)
    assert trained.model.concept_names == ["good"]
    assert [reason.split()[1] for reason in trained.dropped.values()] == ["five", "validation", "scores"]
    with pytest.raises(InputError, match="No concept is left"):
        train_lfcbm(task, min_top_score=2, min_similarity=None, seed=0)


def test_labellers_are_ranked_by_how_systematic_their_errors_are_and_not_how_many():
    task = domain("task")
    biased = np.where(task.samples.activations.values[:, 2:3] > 1.3, 1, task.truth.table)
    both = [
        with_labeller(task, "biased", Labels(biased, names=NAMES), parse_rule(0.5)),
        Flips(kind="flips", rate=0.3).label(task, "noisy", 0),
    ]
    tables = [
        surrogate_errors.labeller_errors(each, None, 0).table.assign(labeller=each.surrogate.name) for each in both
    ]
    ranking = surrogate_errors.ranking(pd.concat(tables, ignore_index=True))
    assert ranking["labeller"].tolist() == ["noisy", "biased"]
    assert ranking["error"].is_monotonic_decreasing


def test_the_comparison_names_stand_ins_and_leaves_what_was_not_run_empty():
    ours = {"experiment": "e", "model": "m", "method": "vlgcbm", "source": "owlvit"} | dict.fromkeys(
        paper._MEASURES, 0.5
    )
    table = paper.comparison({"faithfulness": pd.DataFrame([ours])}).query("measure == 'acc_oracle'").set_index("row")
    assert table.loc["vlgcbm grounding_dino", ["paper", "ours", "note"]].tolist() == [0.04, 0.5, "stand-in: owlvit"]
    assert table.loc["vlgcbm grounding_dino", "experiment"] == "e"
    assert table.loc["lfcbm dinov3", "note"] == "not run"
    assert np.isnan(table.loc["lfcbm dinov3", "ours"])
