"""What an audit says when no concept has a true label, and the explanation of one decision."""

import shlex

import numpy as np
import pandas as pd
import pytest
from support.loading import loaded
from support.planted import named
from support.reviews import scored_images

from cbm_audit import InputError, audit
from cbm_audit.auditing.explanation import explain_row
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.report import explanation_page
from cbm_audit.solvers.linear import Linear


def test_dead_duplicate_and_class_mirroring_concepts_are_flagged():
    rng = np.random.default_rng(0)
    classes, noise = rng.choice(["gull", "wren", "crow"], 600), rng.normal(size=(600, 4))
    columns = {"plain": noise[:, 0], "copy": 3 * noise[:, 0] + noise[:, 1] / 10, "dead": 0.3}
    columns |= {"mirror": 6 * (classes == "wren") + noise[:, 2], "two classes": 6 * (classes != "gull") + noise[:, 3]}
    report = audit(scores=pd.DataFrame(columns), classes=classes)
    table = report.concepts.fillna({"duplicate_of": "", "mirrors_class": ""})
    assert table["duplicate_of"].tolist() == ["copy", "plain", "", "", ""]
    assert table["dead"].tolist() == [False, False, True, False, False]
    assert table["mirrors_class"].tolist() == ["", "", "", "wren", ""]
    assert "It has no true labels" not in str(report)
    assert str(report).split("relies most on")[1].splitlines()[1].split()[-1] in ("mirror", "classes")


def test_the_report_shows_images_and_ends_with_the_command_to_run(here):
    scores, _ = scored_images(here / "my images", ["a", "b"], [1, 1], rows=40)
    scores.to_csv("it's.csv")
    report = audit(scores="it's.csv", images="my images")
    command = ["cbm-audit", "review", "--images", "my images", "--scores", "it's.csv", "--out", "review"]
    assert shlex.split(str(report).splitlines()[-1]) == command
    report.save("out")
    page = (here / "out/report.html").read_text()
    assert page.count('aria-label="Highest scores"') == 12
    assert "<figure" not in page


def test_plots_are_written_as_files_and_none_is_left_from_an_earlier_audit(here):
    scores, truth = scored_images(here / "images", ["a", "b"], [1, 1], rows=80)
    audit(scores=scores, truth=truth).save("out")
    assert {file.name for file in (here / "out/figures").glob("*.p*")} == {"auroc.png", "auroc.pdf"}
    audit(scores=scores).save("out")
    assert not list((here / "out/figures").glob("*.p*"))


def test_a_two_valued_column_counts_once():
    size = np.arange(200) % 2
    scores = pd.DataFrame({"size=big": size + np.arange(200) / 1000, "size=small": np.arange(200) / 1000 - size})
    report = audit(scores=scores, truth=pd.DataFrame({"size": np.where(size, "big", "small")}))
    assert str(report).startswith("1 concept on 200 rows: 1 faithful")


@pytest.fixture
def decision():
    """Concept 'a' is right, 'b' is noise, and 'c' has no labels. Row 0 is 3, 1 and -2 away from the means."""
    rng = np.random.default_rng(0)
    truth = (rng.random((400, 3)) < 0.5) * 1.0
    values = truth * [6, 0, 6] + rng.normal(size=(400, 3))
    values[1:] -= values[1:].mean(axis=0)
    values[0] = np.array([3, 1, -2]) * 400 / 399
    head = Linear(np.array([[5.0, 5, 5], [7, 7, 6], [5, 5, 5]]), np.zeros(3))
    model = ConceptModel(list("abc"), (Linear(np.eye(3), np.zeros(3)),), np.array([0, 0, np.nan]), head, list("xyz"))
    return loaded(values, model=model, truth=named(truth)[["a", "b"]])


def test_an_explanation_gives_each_concepts_share_state_and_verdict(decision):
    found = explain_row(decision, "0", 0)
    assert found.predicted == "y"
    assert {part.concept: (round(part.share, 6), part.supports, part.finding) for part in found.contributions} == {
        "a": (0.6, True, "finds 'a'"),
        "b": (0.2, True, "finds 'b'"),
        "c": (0.2, False, "sees less of 'c' than usual"),
    }
    text = " ".join(explanation_page.as_text(found).split())
    assert "60% on concepts that are faithful, 20% on concepts that are not measurable, 20% on concepts that" in text
    with pytest.raises(InputError, match="has no image '400'"):
        explain_row(decision, "400", 0)
