"""Sites and subgroups in one audit."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score
from support.planted import named

from cbm_audit import InputError, audit, compare

RNG = np.random.default_rng(0)
SITES = np.repeat(["north", "south", "small", "tiny"], [900, 900, 90, 6])
TRUTH = (RNG.random((len(SITES), 3)) < 0.4) * 1.0
STRENGTH = np.where(SITES[:, None] == "small", [4, 0, 4], 4)
SCORES = STRENGTH * (TRUTH - 0.5) + RNG.normal(size=TRUTH.shape)
GIVEN = {"scores": named(SCORES), "truth": named(TRUTH)}


def test_a_concept_that_is_noise_at_a_small_site_does_not_pass(tmp_path):
    assert set(audit(**GIVEN).concepts["verdict"]) == {"faithful"}
    report = audit(**GIVEN, by=SITES)
    table = report.concepts
    assert table["verdict"].tolist() == ["faithful", "unfaithful", "faithful"]
    assert table.loc[1, ["cause", "worst_site"]].tolist() == ["fails_at_site", "small"]
    assert "At 'tiny' it is unknown" in table["reason"][0]
    assert "At 'tiny' every concept is unknown" in repr(report)
    assert compare({"a": report, "b": report}).table["unfaithful"].tolist() == [1, 1]
    report.save(tmp_path)
    assert (tmp_path / "figures/sites.png").exists()
    assert set(pd.read_csv(tmp_path / "tables/sites.csv").query("site == 'tiny'")["tracks_name"]) == {"unknown"}


def test_each_sites_numbers_are_scikit_learns():
    classes = TRUTH[:, 1].astype(int)
    table = audit(**GIVEN, by=SITES, classes=classes, head=lambda scores: scores[:, 1]).tables["sites"]
    for site in ("north", "small"):
        own, rows = table[table["site"] == site].set_index("concept"), site == SITES
        expected = [measure(TRUTH[rows, 1], SCORES[rows, 1]) for measure in (roc_auc_score, average_precision_score)]
        assert own.loc["b", ["auroc", "average_precision"]].tolist() == pytest.approx(expected)
        accuracy = ((SCORES[rows, 1] > 0) == classes[rows]).mean()
        assert own.loc["(class)", ["auroc", "accuracy"]].tolist() == pytest.approx([expected[0], accuracy])


def test_a_score_that_reads_the_site_fails_within_each():
    sites = np.arange(2000) % 2
    truth = (RNG.random(2000) < np.where(sites, 0.96, 0.04))[:, None] * 1.0
    given = {"scores": 5 * sites[:, None] + RNG.normal(size=(2000, 1)), "truth": truth}
    assert [audit(**given, by=by).concepts["verdict"][0] for by in (None, sites)] == ["faithful", "unfaithful"]


def test_many_identical_sites_fail_no_good_concept():
    truth = RNG.random((1200, 40)) < 0.3
    scores = 2.1 * truth + RNG.normal(size=truth.shape)
    assert "fails_at_site" not in set(audit(scores=scores, truth=truth, by=np.arange(1200) % 20).concepts["cause"])


def test_a_printed_repair_does_not_make_the_sites_into_concepts():
    weak = named(SCORES + 3 * RNG.normal(size=SCORES.shape))
    truth = named(TRUTH).assign(site=SITES)
    report = audit(SCORES, scores=weak, truth=truth, by=truth[["site"]])
    assert (
        "cbm_audit.repair(" in report.concepts["next_step"][0] and "ignore=['site']" in report.concepts["next_step"][0]
    )


def test_the_site_may_be_a_column_of_the_labels_and_patients_are_refused(tmp_path):
    named(TRUTH).assign(site=SITES).to_csv(file := tmp_path / "labels.csv", index=False)
    assert audit(scores=named(SCORES), truth=file, by=file).concepts["concept"].tolist() == ["a", "b", "c"]
    with pytest.raises(InputError, match="give patients as groups"):
        audit(**GIVEN, by=np.arange(len(SITES)) // 2)
