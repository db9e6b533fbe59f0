"""SigLIP and OWL-ViT from the birds' JPEG files to a store of scores, against a plain float32 loop of transformers.

Ours is the workflow's own stage with `precision: auto`. Both times include loading the model and embedding the text.
A third run adds invisible noise to the plain loop's pixels, which shows how steady the model's own scores are.
"""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from transformers import AutoModel, AutoModelForZeroShotObjectDetection, AutoProcessor

from benchmarks.harness import Result, alone, study_path, timed
from cbm_audit.core.seeds import sample_by_id
from cbm_audit.datasets.stored_images import open_images
from cbm_audit.stats.agreement import score_correlations
from cbm_audit.storage.store import open_store
from cbm_audit.study.stages.arguments import Runtime, StoreTarget
from cbm_audit.study.stages.labellers import check_labeller, label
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


def _with_noise(inputs: Any, processor: Any, grey_levels: float) -> Any:
    """Each pixel moves by up to `grey_levels` of 255."""
    if grey_levels:
        spread = torch.tensor(processor.image_processor.image_std)[:, None, None]
        inputs["pixel_values"] += torch.empty_like(inputs["pixel_values"]).uniform_(-1, 1) * grey_levels / 255 / spread
    return inputs


def _plain_scores(name: str, noise: float) -> np.ndarray:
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
                inputs = processor(images=batch, return_tensors="pt")
                embedded = model.get_image_features(**_with_noise(inputs, processor, noise)).pooler_output
                scores.append(torch.nn.functional.normalize(embedded) @ texts.T)
            else:
                inputs = processor(text=[PROMPTS] * len(batch), images=batch, return_tensors="pt")
                scores.append(model(**_with_noise(inputs, processor, noise)).logits.sigmoid().amax(dim=1))
    return torch.cat(scores).numpy()


def _plain(name: str, noise: float) -> Result:
    torch.manual_seed(0)
    seconds, scores = timed(lambda: _plain_scores(name, noise))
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
        runs = {
            "plain loop": alone(_plain, name, 0),
            "ours": alone(_ours, name),
            "plain loop, half a grey level of noise": alone(_plain, name, 0.5),
        }
        plain = runs["plain loop"].copy()
        for work, result in runs.items():
            correlations = score_correlations(plain["scores"], result.pop("scores"))
            result["ratio"] = result["images_per_second"] / plain["images_per_second"]
            agreement = {"lowest_correlation": correlations.min(), "median_correlation": np.median(correlations)}
            results.append({"model": name, "work": work} | result | agreement)
    return pd.DataFrame(results)
