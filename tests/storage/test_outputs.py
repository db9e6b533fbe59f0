"""Commands replace only what they wrote, and all of it or none."""

from pathlib import Path

import numpy as np
import pytest
from support.planted import concepts_in_features, named
from support.studies import snapshot
from typer.testing import CliRunner

import cbm_audit
from cbm_audit import InputError, audit
from cbm_audit.cli import app

VALUES, TRUTH, _ = concepts_in_features(rows=120, width=6, count=2)
COMMANDS = {
    "check --scores a.npy --truth a.npy": ["report.html", "report.json", "concepts.csv"],
    "fit --activations a.npy --labels t.csv --method probe": ["model.safetensors", "evaluation.csv"],
    "repair --activations a.npy --truth t.csv": ["model.safetensors", "evaluation.csv"],
    "compare --scores a=a.npy --scores b=a.npy --truth t.csv": ["comparison.csv", "comparison.tex", "comparison.png"],
    "explain --activations a.npy --model m --id 0": ["explanation.html"],
    "sheet --activations a.npy --budget 5": ["labels.csv", "budget.txt", "images.html"],
}


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_users_file_or_an_unwritable_folder_is_refused_before_any_input_is_read(here, command):
    for number, name in enumerate(COMMANDS[command]):
        (mine := Path(str(number), name)).parent.mkdir()
        mine.write_text("mine")
        with pytest.raises(InputError, match=f"{name}: exists"):
            run(f"{command} --out {number}")
        assert [file.read_text() for file in mine.parent.iterdir()] == ["mine"]
    with pytest.raises(InputError, match="can't be written to"):
        run(f"{command} --out {mine}/below")


def test_a_users_figures_stay_and_a_killed_save_leaves_the_old_result(here, monkeypatch):
    (figures := Path("paper/figures")).mkdir(parents=True)
    for name in ("divergence.png", "auroc.png"):
        (figures / name).write_text("mine")
    audit(scores=VALUES[:, :2], truth=TRUTH).save("paper")
    before = snapshot(Path("paper"))
    assert (figures / "auroc.2.png").exists()

    def killed(figure, target, **options):
        if isinstance(target, Path):
            target.touch()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("matplotlib.figure.Figure.savefig", killed)
        audit(scores=VALUES[:, 2:4], truth=TRUTH).save("paper")
    assert snapshot(Path("paper")) == before
    audit(scores=VALUES[:, :2]).save("paper")
    assert {file.name: file.read_text() for file in figures.glob("*.p*")} == {
        "divergence.png": "mine",
        "auroc.png": "mine",
    }


def test_a_fit_replaces_a_fit_but_neither_a_repair_nor_another_tools_model(here):
    np.save("a.npy", VALUES)
    named(TRUTH).to_csv("t.csv", index=False)
    fit, repair = list(COMMANDS)[1:3]
    assert [run(line).exit_code for line in (f"{fit} --out m", f"{fit} --out m", f"{repair} --out r")] == [0, 0, 0]
    before = snapshot(Path("r"))
    with pytest.raises(InputError, match="isn't an earlier result of this command"):
        run(f"{fit} --out r")
    assert snapshot(Path("r")) == before
    Path("model.safetensors").write_text("mine")
    with pytest.raises(InputError, match="isn't a model saved here"):
        cbm_audit.load_model("m").save(".")
