"""What `check` prints, its exit code, and the numbers for a tracker."""

import re

import numpy as np
import pandas as pd
import pytest
from support.planted import named
from typer.testing import CliRunner

from cbm_audit import InputError, audit
from cbm_audit.cli import app
from cbm_audit.report.screen import one_screen

RNG = np.random.default_rng(0)
TRUTH = (RNG.random((600, 3)) < 0.4) * 1.0
NOISE = RNG.normal(size=(2, 600, 3))


def check(scores, *flags, truth=TRUTH, out="out"):
    named(scores).to_csv("scores.csv", index=False, na_rep="NA")
    named(truth).to_csv("truth.csv", index=False, na_rep="NA")
    arguments = ["check", "--scores", "scores.csv", "--truth", "truth.csv", "--out", out, *flags]
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    return done.exit_code, " ".join(done.stdout.partition("Failed:")[2].split())


@pytest.fixture(autouse=True)
def without_plots(monkeypatch):
    monkeypatch.setattr("cbm_audit.report.audit_figures.plots", lambda *given: {})


def test_the_gate_fails_on_an_unfaithful_concept_and_on_nothing_measured(here):
    good, flag = 4 * TRUTH + NOISE[0], "--fail-on-unfaithful"
    assert check(good, flag) == (0, "")
    assert check([4, 0, 4] * TRUTH + NOISE[0], flag) == (1, "These concepts are unfaithful: 'b'.")
    assert check(good * np.nan, flag) == (1, "No concept could be measured.")
    assert check(good[:45], flag, truth=TRUTH[:45]) == (1, "No concept could be measured.")


def test_a_baseline_fails_only_what_got_worse(here):
    check(4 * TRUTH + NOISE[0], out="last")
    assert check(4 * TRUTH + NOISE[1], "--baseline", "last") == (0, "")
    code, said = check([4, 2, 6] * TRUTH + NOISE[1], "--baseline", "last/report.json")
    assert code == 1 and said.startswith("'b' got worse. AUROC fell from") and "'c'" not in said
    assert check((4 * TRUTH + NOISE[1])[:, :2], "--baseline", "last")[1].startswith("'c' was measured in the baseline")
    with pytest.raises(InputError, match="would replace it"):
        check(TRUTH, "--baseline", "last", out="last")
    with pytest.raises(InputError, match="is no audit's report"):
        check(TRUTH, "--baseline", "truth.csv")


def test_metrics_are_flat_finite_numbers_under_plain_names():
    scores = named(4 * TRUTH + NOISE[0]).set_axis(["a", "b", "colour=red (dark)"], axis=1)
    report = audit(scores=scores, truth=named(TRUTH[:, :2]), classes=TRUTH[:, 0].astype(int))
    metrics = report.metrics()
    assert all(type(value) is float and np.isfinite(value) for value in metrics.values())
    assert all(re.fullmatch(r"[\w/-]+", name) for name in metrics)
    assert (metrics["n_not_measurable"], metrics["auroc/b"]) == (1, report.concepts["auroc"][1])
    assert metrics["acc_head"] == report.summary["acc_head"]
    assert "auroc/colour_red__dark_" not in metrics and "reliance/colour_red__dark_" in metrics


@pytest.mark.parametrize("name", ["concept {}", "a very long name " * 20 + "{}", "x" * 500 + "{}"])
def test_the_console_fits_one_screen(name):
    truth = RNG.random((300, 60)) < 0.4
    scores = pd.DataFrame(truth + RNG.normal(size=truth.shape), columns=[name.format(k) for k in range(60)])
    content = audit(
        scores, scores=scores, truth=truth, classes=truth[:, 0] * 1, split=["train", "test"] * 150
    )._content()
    said = one_screen(content | {"warnings": ["Something is odd about these rows " * 30] * 9}, "The report is here")
    assert len(said.splitlines()) <= 30 and len(said.split()) <= 250
    assert said.startswith("60 concepts, judged on 150 of 300 rows: ") and "7 more warnings" in said
