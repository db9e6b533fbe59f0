"""A study that starts from the user's own activations."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import studies

from cbm_audit import InputError
from cbm_audit.study.config.loading import check_config


@pytest.fixture
def config(here):
    """Feature k carries concept k. The labeller is right about two concepts, and scores two others faintly."""
    rng, names = np.random.default_rng(0), ["glossy", "speckled", "squat", "<b>lidded"]
    ids, truth = [f"pot {row}" for row in range(900)], (rng.random((900, 4)) < 0.5).astype(int)
    np.savez("pots.npz", ids=ids, activations=np.hstack([6 * truth, np.zeros((900, 2))]) + rng.normal(size=(900, 6)))
    table = pd.DataFrame(truth, pd.Index(ids, name="id"), names)
    table.assign(**{"class": truth[:, 0] + truth[:, 2] + truth[:, 3]}).sample(frac=1, random_state=0).to_csv(
        "labels.csv"
    )
    (table * [0.8, 0.8, 0.1, 0.1] + rng.random((900, 4)) / 20).to_csv("scores.csv")
    return {
        "study": "pots",
        "seeds": [0],
        "datasets": {"task": {"kind": "arrays", "path": "pots.npz", "labels": "labels.csv"}},
        "labellers": {"given": {"kind": "file", "path": "scores.csv", "threshold": 0.4}},
        "models": {"lf": {"method": "lfcbm", "source": "given", "min_top_score": 0.25}},
        "experiments": {"audit": {"kind": "audit"}},
    }


def test_it_runs_without_torch_and_ends_with_dropped_concepts_verdicts_and_the_report(config, monkeypatch):
    Path("blocked").mkdir()
    Path("blocked/torch.py").write_text("raise SystemExit('torch was imported')")
    monkeypatch.setenv("PYTHONPATH", str(Path("blocked").absolute()), prepend=os.pathsep)
    studies.write(config)
    done = studies.cli("run")
    assert done.returncode == 0, done.stderr
    stages = (
        "read_truth import_activations import_labels check_study fit audit draw_figures collect_tables write_report"
    )
    ended = [line for line in done.stderr.splitlines() if not line.startswith(" ")]  # the others show progress
    assert sorted(line.split()[0] for line in ended) == sorted(stages.split())
    dropped, verdicts, report = done.stdout.splitlines()
    assert dropped.startswith("lf dropped 2 of its 4 concepts, so nothing is measured of them: 'squat', '<b>lidded'.")
    assert (verdicts, report) == ("lf (audit): 2 faithful", "The report is results/pots/report.html")
    root = Path("results/pots")
    assert pd.read_csv(root / "tables/dropped_concepts.csv")["concept"].tolist() == ["squat", "<b>lidded"]
    page = (root / "report.html").read_text()
    assert ("<td>&lt;b&gt;lidded</td>" in page, "<b>lidded" in page) == (True, False)
    assert dropped in json.loads((root / "experiments/audit/lf/report.json").read_text())["warnings"]


def test_the_other_experiments_run_on_arrays_too(config):
    with np.load("pots.npz") as pots:
        np.savez("far.npz", ids=pots["ids"], activations=pots["activations"] + [0, 0, 0, 0, 0, 50])
    config["datasets"]["far"] = config["datasets"]["task"] | {"path": "far.npz"}
    config["experiments"] = {
        "shift": {"kind": "shift", "domains": ["task", "far"], "negatives": "auxiliary"},
        "table": {"kind": "faithfulness"},
        "sheet": {"kind": "label_sheet", "budget": 7},
    }
    root = studies.run_here(config)
    assert pd.read_csv(root / "tables/faithfulness.csv")["auroc_task"].item() > 0.99
    assert pd.read_csv(root / "tables/label_free_divergence.csv")["estimate"].item() > 1.9
    assert pd.read_csv(root / "experiments/sheet/labels.csv")["id"].str.startswith("pot ").sum() == 7

    np.savez("far.npz", ids=[f"pot {row}" for row in range(900)], activations=np.ones((900, 5)))
    with pytest.raises(InputError, match="'far' .5 features. and of 'task' .6. aren't from the same layer"):
        studies.run_here(config)


def test_tables_of_activations_with_their_columns_in_another_order_are_refused(config):
    with np.load("pots.npz") as pots:
        table = pd.DataFrame(pots["activations"], pd.Index(pots["ids"], name="id")).add_prefix("f")
    table.to_csv("pots.csv")
    table.iloc[:, ::-1].to_csv("reversed.csv")
    config["datasets"] = {
        name: config["datasets"]["task"] | {"path": path}
        for name, path in (("task", "pots.csv"), ("far", "reversed.csv"))
    }
    config["experiments"] = {"shift": {"kind": "shift", "domains": ["task", "far"]}}
    with pytest.raises(InputError, match="another order of them"):
        studies.run_here(config)


def test_arrays_without_ids_are_refused(config):
    np.savez("pots.npz", activations=np.ones((900, 6)))
    with pytest.raises(InputError, match="pots.npz: has no ids"):
        studies.run_here(config)


def test_whatever_needs_images_is_refused(config):
    config["backbones"] = {"net": {"kind": "timm", "model": "resnet18"}}
    config["labellers"]["owl"] = {"kind": "owlvit"}
    with pytest.raises(InputError, match="backbones.net: needs images.*\n.*labellers.owl: needs images"):
        check_config(config)
