"""OWL-ViT after a prompt edit: scoring the default study's kept embeddings, against labelling again."""

import numpy as np
import pandas as pd
import torch

from benchmarks.harness import Result, alone, study_path, timed
from cbm_audit.datasets import elements
from cbm_audit.datasets.stored_images import open_images
from cbm_audit.storage.store import open_store
from cbm_audit.vision.labellers.owlvit import OwlViT

COUNT = 16


def _label(kept: bool) -> Result:
    labeller = OwlViT("google/owlvit-base-patch32")
    store = open_store(study_path("elements", "embeddings/owlvit.zarr"))
    images = open_images(study_path("elements", "images/task.zarr"), None)
    prompts = [f"something {name}" for name in elements.CONCEPTS]
    seen: list[int] = []
    labeller.module.owlvit.vision_model.register_forward_hook(
        lambda module, inputs, output: seen.append(len(output[0]))
    )

    def again() -> torch.Tensor:
        pictures = [images.load(images.ids.index(name)) for name in store.ids[:COUNT]]
        inputs = labeller.processor(text=[prompts] * COUNT, images=pictures, return_tensors="pt")
        return labeller.module(**inputs).logits.sigmoid().amax(dim=1)

    with torch.inference_mode():
        seconds, scores = timed(
            (lambda: labeller.scorer(prompts)(torch.from_numpy(store.values[:COUNT]))) if kept else again
        )
    work = "kept embeddings" if kept else "labelling again"
    return {
        "work": work,
        "seconds_per_image": seconds / COUNT,
        "images_through_tower": sum(seen),
        "scores": scores.numpy(),
    }


def run() -> pd.DataFrame:
    theirs, ours = alone(_label, False), alone(_label, True)
    ours["largest_difference"] = np.abs(theirs.pop("scores") - ours.pop("scores")).max()
    return pd.DataFrame([theirs, ours | {"ratio": theirs["seconds_per_image"] / ours["seconds_per_image"]}])
