"""ResNet-18 from WBCAtt's JPEG files to a sealed store, against its bare forward pass on ready tensors."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.harness import Result, alone, study_path, timed
from cbm_audit.datasets.stored_images import open_images
from cbm_audit.stats.agreement import cosines
from cbm_audit.storage.store_writer import StoreWriter
from cbm_audit.vision.backbones.timm import load_timm
from cbm_audit.vision.encoders import Encoder
from cbm_audit.vision.extraction import encode_chunks
from cbm_audit.vision.runtime import Runner, claim_device

COUNT, BATCH = 768, 16


def _measure(work: str) -> Result:
    images = open_images(study_path("wbcatt", "images/task.zarr"), "data/wbcatt/images")
    network = load_timm("resnet18.a1_in1k")
    with claim_device("auto") as device, tempfile.TemporaryDirectory() as folder, torch.inference_mode():
        network.module.to(device)
        runner = Runner(device, "float32", BATCH, os.cpu_count() or 1)
        network.forward(torch.zeros(BATCH, 3, 224, 224, device=device))  # warm up

        def to_store() -> np.ndarray:
            writer = StoreWriter(Path(folder) / "a.zarr", "a", images.ids[:COUNT], 256)
            encoder = Encoder(network, "output", "mean")
            return writer.write(lambda todo: encode_chunks(network, encoder, images.load, todo, runner)).read()

        if work == "ours":
            seconds, features = timed(to_store)
        else:
            ready = torch.stack([network.prepare(images.load(row)) for row in range(COUNT)]).to(device)
            seconds, features = timed(
                lambda: torch.cat([network.module(batch) for batch in ready.split(BATCH)]).cpu().numpy()
            )
    return {"work": work, "device": device.type, "images_per_second": COUNT / seconds, "features": features}


def run() -> pd.DataFrame:
    theirs, ours = alone(_measure, "bare forward pass"), alone(_measure, "ours")
    bare, stored = theirs.pop("features"), ours.pop("features")
    ours |= {"largest_difference": np.abs(bare - stored).max(), "lowest_cosine": cosines(bare, stored).min()}
    return pd.DataFrame([theirs, ours | {"ratio": ours["images_per_second"] / theirs["images_per_second"]}])
