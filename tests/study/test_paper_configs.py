"""The paper's studies from end to end, on generated files in the true layouts and tiny random-weight models."""

from pathlib import Path

import pandas as pd
import pytest
from support import layouts, studies

pytestmark = pytest.mark.xdist_group("vision")


def shrunk(name, tiny, server):
    config = studies.packaged(name) | {"seeds": [0], "head": {"lam": 0.05}, "runtime": {"device": "cpu"}}
    for spec in [*config["backbones"].values(), *config.get("labellers", {}).values()]:
        if spec["kind"] == "open_clip":
            spec |= {"model": tiny.clip_resnet if spec["model"] == "RN50" else tiny.clip_vit, "pretrained": None}
        elif spec["kind"] in ("timm", "grounding_dino"):
            spec["model"] = tiny.timm_resnet if spec["kind"] == "timm" else tiny.grounding_dino
        elif spec["kind"] == "dinov3":
            spec |= tiny.dinov3_text_fake
        elif spec["kind"] == "convnet":
            spec["epochs"] = 1
    (server.folder / "list.txt").write_text("fur\nwings\na long tail\n")
    for spec in config.get("concepts", {}).values():
        spec |= {"url": f"{server.url}/list.txt"} if "url" in spec else {}
    for spec in config.get("models", {}).values():  # random weights would pass no filter
        spec |= {key: -1 for key in ("min_top_score", "min_similarity") if key in spec}
    for spec in config["experiments"].values():
        spec |= {"sizes": [2, 8]} if "sizes" in spec else {}
    layouts.concept_folders(Path("data/broden_concepts"))
    return config


def table(root, name):
    assert (root / "report.html").stat().st_size > 20_000
    return pd.read_csv(root / "tables" / f"{name}.csv")


@pytest.mark.parametrize("kind", ["cifar10", "cifar100"])
def test_cifar(here, tiny, server, kind):
    config = shrunk(f"paper_{kind}", tiny, server)
    layouts.cifar(here / "source", kind)
    layouts.archive(here / "source", server.folder / "cifar.tar.gz")
    config["datasets"]["task"]["url"] = f"{server.url}/cifar.tar.gz"
    points = table(studies.run_here(config), "model_accuracy")
    assert len(points) == 11
    assert points["acc_head"].notna().all()
    assert points.groupby("concept_source")["k"].max().to_dict() == {"broden": 2, "conceptnet": 3, "gpt": 3}
    assert set(points.query("backbone == 'clip_text'")["source"]) == {"text"}


def test_cub(here, tiny, server):
    config = shrunk("paper_cub", tiny, server)
    layouts.cub(here / "source", attributes=20)
    layouts.archive(here / "source", here / "data/CUB_200_2011.tgz")
    root = studies.run_here(config)
    errors = table(root, "surrogate_errors")
    assert errors.groupby("labeller")["concept"].nunique().to_dict() == dict.fromkeys(
        ["clip", "dinov3", "grounding_dino", "noise40"], 20
    )
    assert errors["error"].notna().all()
    assert len(table(root, "model_accuracy")) == 11
    assert (root / "figures/errors.significant.pdf").exists()


def test_cub_against_broden(here, tiny, server):
    config = shrunk("paper_cub_broden", tiny, server)
    layouts.cub(here / "source")
    layouts.archive(here / "source", here / "data/CUB_200_2011.tgz")
    layouts.broden(here / "data/broden1_224")
    shift = table(studies.run_here(config), "shift")
    assert len(shift) == 4
    assert (shift["n_concepts"] >= 5).all()


def test_elements(here, tiny, server):
    config = shrunk("paper_elements", tiny, server)
    for spec in config["datasets"].values():
        spec |= {"images": 120, "size": 64}
    config["experiments"]["audit"]["models"] = ["vlgcbm"]
    config["experiments"]["leakage"]["models"] = ["pcbm_task"]
    root = studies.run_here(config)
    assert set(table(root, "faithfulness")["source"]) == {
        "task",
        "near_all",
        "near_some",
        "ood",
        "noise25",
        "clip",
        "dinov3",
        "grounding_dino",
    }
    assert table(root, "leakage")["irrelevant_share_oracle"].tolist() == [0]
    assert table(root, "paper_comparison").query("place == 'Table 1' and measure == 'acc_task'")["ours"].notna().all()
