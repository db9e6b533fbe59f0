"""Verdicts on a model that is being fitted or repaired, from its test rows or by cross-validation."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cbm_audit.auditing.checks.label_noise import LABEL_NOISE
from cbm_audit.auditing.checks.label_selection import LABEL_SELECTION
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS
from cbm_audit.auditing.checks.rivals import RIVALS
from cbm_audit.auditing.run import audit_evidence
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.scores import Scores
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.report import wording

MIN_TEST_ROWS = 200  # with fewer labelled test rows, cross-validated training rows are measured too


def judging_rows(evidence: Evidence, fitted: np.ndarray) -> np.ndarray:
    """(N,) the test rows that aren't among the `fitted`; and if those have few labels, the fitted ones too."""
    out_of_fold = evidence.samples.is_test & ~fitted
    return out_of_fold if (out_of_fold & evidence.truth.is_labelled).sum() >= MIN_TEST_ROWS else out_of_fold | fitted


def verdicts_on(evidence: Evidence, scores: Scores, rows: np.ndarray) -> pd.DataFrame:
    """An audit's table for scores that never saw their rows' labels, on the rows of an (N,) mask."""
    no_features = replace(evidence.samples.activations, values=np.empty((len(rows), 0), dtype=np.float32))
    samples = replace(evidence.samples, activations=no_features, is_test=rows)
    bare = Evidence.of(samples, evidence.concepts, truth=evidence.truth, scores=scores)
    return audit_evidence(bare, VerdictRules(), 0, (MODEL_CONCEPTS, RIVALS, LABEL_NOISE, LABEL_SELECTION)).concepts


def tally(table: pd.DataFrame) -> str:
    counts = wording.counts({"concepts": table.to_dict("records")})
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.items() if count)
