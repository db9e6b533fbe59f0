"""SigLIP and OWL-ViT from the birds' JPEG files to scores of their attributes, against a plain loop of transformers.

Each rate leaves out loading, compiling and a first few images, which `setup_seconds` holds. One run adds invisible
noise to the plain loop's pixels, which shows how steady the model's own scores are.
"""

import os
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from transformers import AutoModel, AutoModelForZeroShotObjectDetection, AutoProcessor

import cbm_audit
from benchmarks.harness import Result, alone, study_path, timed
from cbm_audit.core.seeds import sample_by_id
from cbm_audit.datasets.annotations import Annotations
from cbm_audit.datasets.stored_images import Images, open_images
from cbm_audit.stats.agreement import score_correlations
from cbm_audit.vision.feed import run_on_images
from cbm_audit.vision.labellers.embeddings import TransformersSettings
from cbm_audit.vision.labellers.owlvit import OwlViTSettings
from cbm_audit.vision.runtime import Runner

FOLDER, BATCH, CORES = Path("data/birds/images"), 16, os.cpu_count() or 1
LABELLERS = {
    "SigLIP": TransformersSettings(kind="transformers", model="google/siglip-base-patch16-224", images=96),
    "OWL-ViT": OwlViTSettings(kind="owlvit", images=16),
}
Chunks = list[range]


def _task(name: str) -> tuple[Images, pd.DataFrame]:
    images = open_images(study_path("birds", "images/task.zarr"), FOLDER)
    rows = sample_by_id(images.ids, LABELLERS[name].images, "labelled")
    return images.select(rows), Annotations.load(study_path("birds", "truth/task")).concepts.iloc[rows]


def _plain(name: str, images: Images, prompts: list[str], chunks: Chunks, noise: float = 0) -> Iterator[np.ndarray]:
    """Each pixel moves by up to `noise` grey levels of 255."""
    processor = AutoProcessor.from_pretrained(LABELLERS[name].model)
    kind = AutoModel if name == "SigLIP" else AutoModelForZeroShotObjectDetection
    model, spread = kind.from_pretrained(LABELLERS[name].model), torch.tensor(processor.image_processor.image_std)
    tokens = processor(text=prompts, padding="max_length", return_tensors="pt")
    if name == "SigLIP":
        texts = torch.nn.functional.normalize(model.get_text_features(**tokens).pooler_output)
    else:
        texts = model.owlvit.get_text_features(**tokens).pooler_output
    for rows in chunks:
        pixels = processor(images=[images.load(row) for row in rows], return_tensors="pt")["pixel_values"]
        pixels += torch.empty_like(pixels).uniform_(-1, 1) * noise / 255 / spread[:, None, None]
        if name == "SigLIP":
            yield (torch.nn.functional.normalize(model.get_image_features(pixels).pooler_output) @ texts.T).numpy()
        else:
            boxes = model.image_embedder(pixel_values=pixels)[0].flatten(1, 2)
            yield model.class_predictor(boxes, texts.expand(len(rows), -1, -1))[0].sigmoid().amax(dim=1).numpy()


def _ours(name: str, images: Images, prompts: list[str], chunks: Chunks, **runtime: Any) -> Iterator[np.ndarray]:
    """What the workflow's stage runs."""
    labeller, runner = LABELLERS[name].load(), Runner(threads=CORES, thread_safe=True, **runtime)
    score = labeller.scorer(prompts)
    yield from run_on_images(
        runner, labeller.module, lambda batch: score(labeller.embed(batch)), labeller.prepare, images.load, chunks
    )


WORK = {
    "plain loop": _plain,
    "plain loop, half a grey level of noise": partial(_plain, noise=0.5),
    "ours, bfloat16": partial(_ours, precision="bfloat16", rounds_weights=True),
    "ours, float32": _ours,
    "ours, float32, OpenVINO": partial(_ours, engine="openvino"),
}


def _measure(name: str, work: str) -> Result:
    (images, truth), _ = _task(name), torch.manual_seed(0)
    chunks = [range(CORES), *(range(at, at + BATCH) for at in range(0, len(truth), BATCH))]
    with torch.no_grad():
        outputs = WORK[work](name, images, [f"a bird with {concept}" for concept in truth], chunks)
        setup, _ = timed(lambda: next(outputs))
        seconds, scores = timed(lambda: np.concatenate(list(outputs)))
    return {"setup_seconds": setup, "images_per_second": len(truth) / seconds, "scores": scores}


def _verdicts(scores: np.ndarray, truth: pd.DataFrame) -> pd.Series:
    with warnings.catch_warnings(action="ignore"):
        table = cbm_audit.audit(scores=pd.DataFrame(scores, truth.index, truth.columns), truth=truth).concepts
    return table.set_index("concept")["verdict"]


def _against(plain: Result, result: Result, truth: pd.DataFrame) -> Result:
    correlations = score_correlations(plain["scores"], result["scores"])
    before, after = (_verdicts(each["scores"], truth) for each in (plain, result))
    is_measured = before != "not measurable"
    return {
        "setup_seconds": result["setup_seconds"],
        "images_per_second": result["images_per_second"],
        "ratio": result["images_per_second"] / plain["images_per_second"],
        "lowest_correlation": correlations.min(),
        "median_correlation": np.median(correlations),
        "largest_difference": np.abs(plain["scores"] - result["scores"]).max(),
        "verdicts": is_measured.sum(),
        "verdicts_changed": (before != after)[is_measured].sum() if is_measured.any() else np.nan,
    }


def run() -> pd.DataFrame:
    rows = []
    for name in LABELLERS:
        runs, truth = {work: alone(_measure, name, work) for work in WORK}, _task(name)[1]
        rows += [{"model": name, "work": work} | _against(runs["plain loop"], runs[work], truth) for work in WORK]
    return pd.DataFrame(rows)
