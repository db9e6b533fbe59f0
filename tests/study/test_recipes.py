"""The modules in docs/examples, added to a copy of the package as docs/architecture.md says."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import layouts, studies

# The module -> its class, the list of kinds, and the union in that list.
RECIPES = {
    "vision/labellers/colours.py": ("ColourSettings", "study/labellers/kinds.py", "_Networks"),
    "study/experiments/prevalence.py": ("Prevalence", "study/experiments/kinds.py", "_Kinds"),
}


def test_a_labeller_and_an_experiment_each_take_one_module_and_two_lines(here):
    package = Path("cbm_audit")
    shutil.copytree(studies.ROOT / "src/cbm_audit", package)
    for module, (name, kinds, union) in RECIPES.items():
        shutil.copy(studies.ROOT / "docs/examples" / Path(module).name, package / module)
        lines = f"from cbm_audit.{module.removesuffix('.py').replace('/', '.')} import {name}\n{union} = {name} | "
        (package / kinds).write_text((package / kinds).read_text().replace(f"{union} = ", lines))
    layouts.own_images(60)
    labels = pd.read_csv("labels.csv")
    labels = labels.assign(**{name: labels["path"].str.startswith(name) * 1 for name in ("red", "green", "blue")})
    labels.drop(columns=["texture", "round"]).to_csv("labels.csv", index=False)
    config = studies.own_study(labellers={"noise": {"kind": "colours"}})
    config["experiments"]["common"] = {"kind": "prevalence"}
    studies.write(config)

    run = "import sys; sys.path.append(sys.argv[1]); from support import studies as s; import yaml; "
    run += "s.run_here(yaml.safe_load(open('config.yaml')))"
    shutil.copytree(studies.ROOT / "workflow", package / "_workflow/workflow")
    shutil.copy(studies.ROOT / "Snakefile", package / "_workflow")
    done = subprocess.run([sys.executable, "-c", run, studies.ROOT / "tests"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    root = Path("results/own")
    assert pd.read_csv(root / "tables/surrogate_errors.csv")["auroc"].min() > 0.99
    shares = pd.read_csv(root / "tables/prevalence.csv")["share"]
    assert shares.tolist() == pytest.approx(labels[["red", "green", "blue"]].mean().tolist())
    assert (root / "figures/common.pdf").exists()
    assert "The share of labelled images" in (root / "report.html").read_text()
