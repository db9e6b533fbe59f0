"""What the hiding test and maps cost with a ResNet-18, on the birds. Times are CPU seconds."""

import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Result, alone
from cbm_audit import audit_images
from cbm_audit.inputs.images import list_images
from cbm_audit.locality.folder import open_files
from cbm_audit.locality.maps import CELLS, WINDOW, Scorer, concept_maps
from cbm_audit.locality.readers import as_reader
from cbm_audit.solvers.linear import Linear
from cbm_audit.vision.backbones.timm import load_timm
from cbm_audit.vision.deferred import torch

BACKBONE, CONCEPTS, BATCH, HIDDEN = "resnet18.a1_in1k", 112, 16, 20
_BIRDS = Path("data/birds")


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def _audit(model: Callable | tuple, count: int) -> float:
    """The time of a whole call on that many images, with all 15 parts."""
    labels, points = (pd.read_csv(_BIRDS / name) for name in ("labels.csv", "parts.csv"))
    labels = labels.sample(count, random_state=0).drop(columns=["split", "label"])
    with tempfile.TemporaryDirectory() as folder:
        for name in labels["path"]:
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(_BIRDS / name, Path(folder, name))
        given = {"truth": labels, "regions": points[points["path"].isin(labels["path"])], "max_images": count}
        return _seconds(lambda: audit_images(folder, model, concepts=labels.columns[1:], maps=0, **given))


def _rate() -> list[Result]:
    network, passes = load_timm(BACKBONE), []
    module = torch.nn.Sequential(network.module, torch.nn.Linear(512, CONCEPTS))
    module.register_forward_hook(lambda module, inputs, output: passes.append(len(output)))
    batch = torch.randn(BATCH, 3, 224, 224)
    with torch.inference_mode():
        module(batch)  # warm up
        bare = 8 * BATCH / _seconds(lambda: [module(batch) for _ in range(8)])
    passes.clear()
    seconds = _audit((module, network.prepare), HIDDEN)
    ours = sum(passes) / seconds
    return [
        {"work": "bare forward pass", "passes_per_second": bare},
        {
            "work": "audit_images",
            "images": HIDDEN,
            "passes": sum(passes),
            "passes_per_second": ours,
            "ratio": ours / bare,
        },
    ]


def _maps() -> list[Result]:
    """One image. captum's windows are ours. Given a target, as its manual does, it runs once for each concept."""
    from captum.attr import Occlusion  # not at the top, where torch would add to the memory of a plain function

    network, images = load_timm(BACKBONE), open_files(_BIRDS / "images", list_images(_BIRDS / "images")[:1])
    concepts = torch.nn.Linear(512, CONCEPTS).requires_grad_(False)
    layer, reader = Linear(concepts.weight.numpy(), concepts.bias.numpy()), as_reader(BACKBONE, "backbone")
    cell, batch = 224 // CELLS, network.prepare(images.load(0))[None]
    occlusion = Occlusion(torch.nn.Sequential(network.module, concepts))
    windows = {"sliding_window_shapes": (3, WINDOW * cell, WINDOW * cell), "strides": (3, cell, cell)}
    seconds = {
        "maps, exact": _seconds(lambda: concept_maps(Scorer(reader, layer, layer), images)),
        "maps, by occlusion": _seconds(lambda: concept_maps(Scorer(reader, layer), images)),
        "captum, all outputs at once": _seconds(lambda: occlusion.attribute(batch, **windows)),
        "captum, one concept": _seconds(lambda: occlusion.attribute(batch, **windows, target=0)),
    }
    theirs = seconds["captum, all outputs at once"]
    return [{"work": work, "images": 1, "seconds": each, "ratio": theirs / each} for work, each in seconds.items()]


def _coarse_colours(images: list) -> np.ndarray:
    """A stand-in for a network, whose weights would only hide the growth."""
    return np.array([np.asarray(image.resize((7, 7))).ravel()[:CONCEPTS] for image in images])


def _memory(count: int) -> Result:
    _audit(_coarse_colours, count)
    return {"work": "memory, with a plain function", "images": count}


def run() -> pd.DataFrame:
    few, many = alone(_memory, 50), alone(_memory, 500)
    return pd.DataFrame([*_rate(), *_maps(), few, many | {"ratio": many["peak_mb"] / few["peak_mb"]}])
