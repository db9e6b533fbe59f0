"""SigLIP and OWL-ViT from the birds' JPEG files to a store of scores, against a plain float32 loop of transformers.

Ours is the workflow's own stage with `precision: auto`. Both times include loading the model and embedding the text.
"""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from transformers import AutoModel, AutoModelForZeroShotObjectDetection, AutoProcessor

from benchmarks.harness import Result, alone, study_path, timed
from cbm_audit.core.seeds import sample_by_id
from cbm_audit.io.store import open_store
from cbm_audit.io.stored_images import open_images
from cbm_audit.metrics.agreement import score_correlations
from cbm_audit.pipeline.stages.arguments import Runtime, StoreTarget
from cbm_audit.pipeline.stages.labellers import check_labeller, label
from cbm_audit.vision.labellers.embeddings import TransformersSettings
from cbm_audit.vision.labellers.owlvit import OwlViTSettings

FOLDER, BATCH = Path("data/birds/images"), 16
PROMPTS = [f"a {colour} {part}" for colour in ("red", "blue", "black", "white") for part in ("wing", "beak", "breast")]
LABELLERS = {
    "SigLIP": TransformersSettings(
        kind="transformers", model="google/siglip-base-patch16-224", images=256, precision="auto"
    ),
    "OWL-ViT": OwlViTSettings(kind="owlvit", images=96, precision="auto"),
}


def _plain_scores(name: str) -> np.ndarray:
    settings, images = LABELLERS[name], open_images(study_path("birds", "images/task.zarr"), FOLDER)
    rows, processor = (
        sample_by_id(images.ids, settings.images, "labelled"),
        AutoProcessor.from_pretrained(settings.model),
    )
    model = (AutoModel if name == "SigLIP" else AutoModelForZeroShotObjectDetection).from_pretrained(settings.model)
    scores = []
    with torch.inference_mode():
        if name == "SigLIP":
            tokens = processor(text=PROMPTS, padding="max_length", return_tensors="pt")
            texts = torch.nn.functional.normalize(model.get_text_features(**tokens).pooler_output)
        for start in range(0, len(rows), BATCH):
            batch = [images.load(row) for row in rows[start : start + BATCH]]
            if name == "SigLIP":
                embedded = model.get_image_features(**processor(images=batch, return_tensors="pt")).pooler_output
                scores.append(torch.nn.functional.normalize(embedded) @ texts.T)
            else:
                inputs = processor(text=[PROMPTS] * len(batch), images=batch, return_tensors="pt")
                scores.append(model(**inputs).logits.sigmoid().amax(dim=1))
    return torch.cat(scores).numpy()


def _plain(name: str) -> Result:
    seconds, scores = timed(lambda: _plain_scores(name))
    return {"precision": "float32", "images_per_second": len(scores) / seconds, "scores": scores}


def _ours(name: str) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        concepts, weights, out = (Path(folder) / file for file in ("concepts.json", "model.weights", "scores.zarr"))
        concepts.write_text(json.dumps(PROMPTS))
        check_labeller(LABELLERS[name], concepts, weights)
        stage = LABELLERS[name], FOLDER, Runtime(), concepts, weights, StoreTarget(out, "a", {}, None)
        seconds, _ = timed(lambda: label(*stage, os.cpu_count() or 1, study_path("birds", "images/task.zarr")))
        store = open_store(out)
        speed = len(store.ids) / seconds
        return {"precision": store.details["precision"], "images_per_second": speed, "scores": store.read()}


def run() -> pd.DataFrame:
    results = []
    for name in LABELLERS:
        plain, ours = alone(_plain, name), alone(_ours, name)
        ours["lowest_correlation"] = score_correlations(plain.pop("scores"), ours.pop("scores")).min()
        ours["ratio"] = ours["images_per_second"] / plain["images_per_second"]
        results += [{"model": name, "work": "plain loop"} | plain, {"model": name, "work": "ours"} | ours]
    return pd.DataFrame(results)
