"""`explain` beside `check`."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from typer.testing import CliRunner

from cbm_audit import InputError
from cbm_audit.cli import app
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.linear import Linear


def run(line):
    return " ".join(CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout.split())


def save_model(folder, scale=1.0):
    """With one logit, and a threshold for 'red' that is far too low."""
    layer, head = Linear(scale * np.eye(2), np.zeros(2)), Linear(np.array([[0.01, 0.02]]), np.zeros(1))
    ConceptModel(["crest", "red"], (layer,), np.array([0.0, -9]), head, ["gull", "wren"]).save(folder)


@pytest.fixture
def inputs(here):
    """The score of 'crest' reads the class. In row 0 it is 8, on a wren without a crest."""
    rng = np.random.default_rng(0)
    is_wren, is_red = rng.random((2, 800)) < 0.5
    crest = is_wren ^ (rng.random(800) < 0.05)
    values = 12 * np.column_stack([is_wren, is_red]) - 6 + rng.normal(size=(800, 2))
    values[0], is_wren[0], crest[0], is_red[0] = [8, 6], True, False, True
    np.save("a.npy", values)
    pd.DataFrame({"crest": crest * 1, "red": is_red * 1}).to_csv("truth.csv", index=False)
    pd.DataFrame({"class": np.where(is_wren, "wren", "gull")}).to_csv("classes.csv", index=False)
    save_model(here / "model.safetensors")
    return "--activations a.npy --model model.safetensors --truth truth.csv"


def test_it_gives_the_verdicts_of_check_or_says_why_they_may_differ(inputs, here):
    run(f"check {inputs} --classes classes.csv --out audit")
    assert pd.read_csv("audit/concepts.csv")["verdict"].tolist() == ["unfaithful", "at risk"]
    for more in ("--classes classes.csv", "--audit audit"):
        said = run(f"explain {inputs} {more} --id 0 --out why")
        assert (
            "for 'wren', as the model finds 'crest'. But its true label is absent. This concept is unfaithful, and mir"
            in said
        )
        assert "finds 'red'. Its true label is present. This concept is at risk." in said
        assert "milder" not in said
    assert "may be milder" in run(f"explain {inputs} --id 0 --out why")

    save_model(here / "other.safetensors", scale=2)
    with pytest.raises(InputError, match="the audit of another model"):
        run("explain --activations a.npy --model other.safetensors --audit audit --id 0 --out why")
    with pytest.raises(InputError, match="is no audit's report"):
        run(f"explain {inputs} --audit why --id 0 --out why")


def test_it_names_what_moved_the_decision_even_where_the_threshold_says_otherwise(inputs, here):
    row = np.flatnonzero((np.load("a.npy") < -5).all(axis=1))[0]
    said = run(f"explain {inputs} --id {row} --out why")
    assert "for 'gull', as the model doesn't find 'crest'." in said
    assert "for 'gull', as the model sees less of 'red' than usual, though it counts it as present." in said
    page = (here / "why/explanation.html").read_text()
    assert ("<dt>AUROC:" in page, "<dt>Threshold:" in page, "<dt>Unit:" in page) == (True, True, False)


def test_it_gives_the_confidence_and_the_runner_up(inputs):
    chance = expit(0.01 * 8 + 0.02 * 6)
    assert run(f"explain {inputs} --id 0 --out why").startswith(
        f"The model says 'wren' ({chance:.0%}). The runner-up is 'gull' ({1 - chance:.0%}). So this is a close"
    )
