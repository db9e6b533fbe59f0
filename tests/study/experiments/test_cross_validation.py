from functools import partial

import numpy as np
import pytest
from support.planted import concepts_in_features, patients

from cbm_audit.auditing.prepare import prepare
from cbm_audit.auditing.run import report_on
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.given import Activations
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.data.samples import Samples
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.study.experiments.audit import model_evidence
from cbm_audit.training.pcbm import train_pcbm


def audited(values, truth, groups=None):
    is_test = np.arange(len(values)) >= 0.8 * len(values)
    known = {"is_train": ~is_test, "is_test": is_test, "has_split": True, "groups": groups}
    task = Evidence.of(
        Samples.of("task", Activations(values), **known), list("abcd"), truth=LabelSample.of_table(truth)
    )
    train = partial(train_pcbm, task, examples=100, c=0.1, negatives="auxiliary", seed=0)
    return report_on(prepare(model_evidence(task, train(task).model, train, VerdictRules(), 0), VerdictRules(), 0))


def test_200_labelled_images_give_verdicts():
    report = audited(*concepts_in_features(rows=200)[:2])
    assert set(report.concepts["verdict"]) == {"faithful"}
    assert set(report.concepts["n_model_truth"]) == {200}
    assert "Only 40 test rows" in report.warnings[0]


def test_no_refit_scores_its_own_rows_or_their_groups():
    values, truth, groups, _ = patients(count=45, concepts=4, spread=1.2)
    assert audited(values, truth).concepts["auroc"].mean() > 0.8
    assert audited(values, truth, groups).concepts["auroc"].mean() == pytest.approx(0.5, abs=0.1)


def test_enough_test_images_are_used_as_they_are():
    report = audited(*concepts_in_features(rows=1000)[:2])
    assert set(report.concepts["n_model_truth"]) == {200}
    assert not report.warnings
