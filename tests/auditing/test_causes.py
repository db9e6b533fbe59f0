"""Each cause, on a model that was built to have it."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from support.planted import named

from cbm_audit import audit, repair
from cbm_audit.auditing.checks.label_noise import Noise
from cbm_audit.auditing.checks.model_concepts import ScoreMetrics
from cbm_audit.auditing.checks.rivals import Rival
from cbm_audit.auditing.verdicts.facts import ScoreFacts
from cbm_audit.auditing.verdicts.requirements import tracks_name
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.verdict import Cause
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.report.steps import STEPS
from cbm_audit.solvers.linear import Linear
from cbm_audit.stats.intervals import Estimate

RNG = np.random.default_rng(0)
TRUTH = (RNG.random((1000, 1)) < 0.3) * 1.0
VALUES = RNG.normal(size=(1000, 8)) + np.pad(5 * TRUTH, ((0, 0), (0, 7)))  # feature 0 shows the concept
GOOD, WEAK = VALUES[:, :1], VALUES[:, :1] + 4 * VALUES[:, 1:2]


def outcome(activations=VALUES, truth=TRUTH, **options):
    row = audit(activations, truth=truth, **options).concepts.iloc[0]
    return row["verdict"], row["cause"]


def test_a_pass_has_no_cause_and_every_cause_has_a_next_step():
    assert outcome(scores=GOOD) == ("faithful", "")
    assert set(get_args(Cause)) - {"hiding_setup"} <= set(STEPS)  # each fault of the set-up brings its own step


def test_the_same_weak_score_is_blamed_on_what_the_evidence_shows():
    assert outcome(scores=WEAK) == ("at risk", "projection")
    assert outcome(WEAK, scores=WEAK) == ("at risk", "backbone")
    assert outcome(None, scores=WEAK) == ("at risk", "undetermined")
    assert outcome(scores=WEAK, surrogate=(WEAK > 2) * 1.0) == ("at risk", "labels")


def test_a_probe_on_few_labels_does_not_convict_the_backbone():
    assert outcome(VALUES[:150, 1:], TRUTH[:150], scores=VALUES[:150, 1]) == ("unfaithful", "undetermined")
    assert outcome(None, scores=VALUES[:, 1]) == ("unfaithful", "no_signal")
    assert outcome(VALUES[:, 1:], scores=VALUES[:, 1]) == ("unfaithful", "backbone")


def test_thin_evidence_is_told_apart_from_a_fault():
    borderline = np.tile(np.linspace(0, 1, 30), 2) + np.repeat([0, 0.5], 30)  # AUROC 0.87
    assert outcome(None, np.repeat([0, 1], 30), scores=borderline) == ("at risk", "few_labels")
    many = np.tile(np.linspace(0, 1, 3000), 2) + np.repeat([0, 0.5], 3000)
    assert outcome(None, np.repeat([0, 1], 3000), scores=many) == ("at risk", "undetermined")


def test_inverted():
    assert outcome(scores=-GOOD) == ("unfaithful", "inverted")


@pytest.mark.parametrize("threshold", [7, -0.5])
def test_a_threshold_that_is_too_high_or_too_low(threshold):
    assert outcome(scores=GOOD, thresholds=threshold) == ("at risk", "threshold")


def test_a_threshold_that_is_balanced_but_mostly_wrong_on_a_rare_concept():
    truth = np.arange(5000) < 100
    scores = 6 * truth + np.random.default_rng(0).normal(size=5000)
    assert outcome(None, truth, scores=scores, thresholds=1.3) == ("at risk", "threshold")


def test_shift_that_turns_a_direction_or_moves_a_threshold():
    def model(feature, bias):
        return ConceptModel(["a"], (Linear(np.eye(8)[[feature]], np.array([bias])),), np.zeros(1))

    given = {"truth": named(TRUTH), "auxiliary_labels": named(TRUTH)}
    turned = {"model": model(7, -2.5), "auxiliary": VALUES[:, ::-1]}
    assert outcome(**turned, **given) == ("unfaithful", "shift")
    assert outcome(model=model(0, -9), auxiliary=VALUES + 6.5, **given) == ("at risk", "shift")
    row = audit(VALUES, **turned, **given).concepts.iloc[0]
    assert (row["auroc_auxiliary"], row["auroc"]) == pytest.approx((1, 0.5), abs=0.05)
    # A score that was never good isn't excused by a shift.
    assert outcome(model=model(3, 0), auxiliary=VALUES + 6.5, **given) == ("unfaithful", "projection")


def test_perfect_labels_cannot_make_up_for_a_blind_backbone():
    assert outcome(VALUES[:, 1:], surrogate=TRUTH) == ("unfaithful", "backbone")


@pytest.mark.parametrize("groups", [None, np.arange(1000) // 2], ids=["rows", "groups"])
def test_a_repair_of_a_blind_backbone_cannot_read_the_labellers_answer_back(groups):
    evaluation = repair(VALUES[:, 1:], surrogate=TRUTH, truth=TRUTH, groups=groups).evaluation
    assert evaluation["auroc_after"][0] == pytest.approx(0.5, abs=0.06)


def test_few_groups_can_refute_a_concept_but_not_certify_it():
    groups = np.where(TRUTH[:, 0] == 1, np.arange(1000) % 3, 3 + np.arange(1000) % 50)
    assert outcome(None, scores=GOOD, groups=groups) == ("not measurable", "few_labels")
    assert outcome(None, scores=-GOOD, groups=groups) == ("unfaithful", "inverted")


@pytest.mark.parametrize("undefined", ["auroc", "average_precision"])
def test_an_undefined_measure_is_never_a_pass(undefined):
    perfect = Estimate(1, 0.99, 1)
    metrics = ScoreMetrics(500, 250, perfect, perfect, perfect, perfect, 250, 250)
    facts = ScoreFacts(VerdictRules(), metrics, Rival())
    assert tracks_name(facts, Noise()).state == "shown"
    assert tracks_name(replace(facts, metrics=replace(metrics, **{undefined: Estimate()})), Noise()).state == "unknown"
