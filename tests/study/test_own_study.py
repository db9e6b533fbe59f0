import base64
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image
from support import layouts, studies

from cbm_audit import InputError, load_model


@pytest.mark.xdist_group("vision")
def test_the_template_runs_on_ones_own_images_with_a_label_file_a_sheet_and_repairs(here, tiny):
    layouts.own_images(200)
    layouts.concept_folders(Path("probes"), ["Round", "other"])
    assert studies.cli("init", ".").returncode == 0
    assert "exists already" in studies.cli("init", ".").stderr
    config, truth = yaml.safe_load(Path("config.yaml").read_text()), pd.read_csv("labels.csv")
    truth.assign(round=np.where(truth["path"].str.startswith("red"), "yes", truth["round"])).to_csv(
        "model.csv", index=False
    )
    config["seeds"], config["backbones"]["resnet18"]["model"] = [0], tiny.timm_resnet
    config["datasets"]["probes"] = {"kind": "concept_folders", "path": "probes"}
    config["labellers"]["mine"] = {"kind": "file", "path": "model.csv"}
    config["models"] = {
        "vlgcbm": {"method": "vlgcbm", "source": "mine"},
        "probe": {"method": "pcbm", "source": "probes"},
    }
    config["experiments"]["audit"]["labellers"] = ["mine"]
    config["experiments"]["random"]["sizes"] = [2]
    config["experiments"] |= {
        "sheet": {"kind": "label_sheet", "budget": 60},
        "repair": {"kind": "repair", "models": ["vlgcbm", "probe"], "budget": 60},
    }
    root = studies.run_here(config)

    verdicts = pd.read_csv(root / "tables/audit.csv").set_index(["subject", "concept"])
    assert verdicts.loc[("mine", "round"), "confused_with"] == "red"
    assert verdicts.loc[("probe", "other"), "verdict"] != "faithful"
    examples = json.loads((root / "experiments/audit/mine/examples.json").read_text())
    wrong = examples["concepts"]["round"]["Worst false alarms"]
    assert [(name.split("/")[0], note) for name, note in wrong] == [("red", "absent, 1")] * 2
    thumbnail = examples["images"][wrong[0][0]]
    assert np.asarray(Image.open(io.BytesIO(base64.b64decode(thumbnail.split(",")[1])))).mean(axis=(0, 1)).argmax() == 0
    assert thumbnail in (root / "report.html").read_text()
    assert set(pd.read_csv(root / "tables/repair.csv")["repair"]) == {"labels", "shift"}
    assert len(load_model(root / "experiments/repair/vlgcbm/seed0.safetensors").evaluation) == 4


def test_a_prompt_for_no_concept_is_refused(here):
    layouts.own_images(20)
    config = studies.own_study(labellers={"noise": {"kind": "owlvit", "prompts": {"rund": "a disc"}}})
    with pytest.raises(InputError, match="'rund', which is no concept. Did you mean 'round'"):
        studies.run_here(config, until="check_labeller")
