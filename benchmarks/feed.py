"""Images a second from 500 x 375 JPEG files to an instant network, against a torch DataLoader on the same cores.

The files are mosaics of the birds' photographs. The real network then shows what the fast preprocessing changes.
"""

import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from benchmarks.harness import Result, alone, timed
from cbm_audit.inputs.images import list_images, load_image
from cbm_audit.stats.agreement import score_correlations
from cbm_audit.vision.backbones.open_clip import load_open_clip
from cbm_audit.vision.backbones.timm import load_timm
from cbm_audit.vision.backbones.transformers import load_transformers
from cbm_audit.vision.extraction import encode_chunks
from cbm_audit.vision.runtime import Runner

FOLDER, FILES, COMPARED, BATCH, CHUNK, TURNS = Path("data/birds/images"), 1536, 48, 16, 256, 7
NETWORKS = {
    "resnet18.a1_in1k": load_timm,
    "google/siglip-base-patch16-224": load_transformers,
    "RN50": partial(load_open_clip, pretrained="openai"),
}


def _write_mosaics(folder: Path) -> list[Path]:
    photographs = [load_image(FOLDER / name) for name in list_images(FOLDER)[::10]]
    files, rng = [folder / f"{number:04}.jpg" for number in range(FILES)], np.random.default_rng(0)
    for file in files:
        mosaic = Image.new("RGB", (500, 375))
        for place, chosen in enumerate(rng.choice(len(photographs), 6)):
            mosaic.paste(photographs[chosen], (place % 3 * 227, place // 3 * 227))
        mosaic.save(file, quality=90)
    return files


class _Files(torch.utils.data.Dataset):
    def __init__(self, files: list[Path], prepare: Any) -> None:
        self.files, self.prepare = files, prepare

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, row: int) -> torch.Tensor:
        return self.prepare(Image.open(self.files[row]).convert("RGB"))


def _instant(batch: torch.Tensor) -> torch.Tensor:
    return batch[:, :, 0, 0].clone()


def _measure(name: str, files: list[Path]) -> Result:
    network, cores = NETWORKS[name](name), os.cpu_count() or 1
    loader = torch.utils.data.DataLoader(
        _Files(files, network.prepare),
        BATCH,
        num_workers=cores,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    chunks, runner = [slice(at, at + CHUNK) for at in range(0, FILES, CHUNK)], Runner(batch_size=BATCH, threads=cores)
    feeds = (
        lambda: [_instant(batch) for batch in loader],
        lambda: list(encode_chunks(network, _instant, lambda row: load_image(files[row]), chunks, runner)),
    )
    # In turns, so that a slow spell of the machine falls on both.
    theirs, ours = np.median([[timed(feed)[0] for feed in feeds] for _ in range(TURNS)], axis=0)
    with torch.inference_mode():
        own = network.forward(torch.stack([network.prepare(load_image(file)) for file in files[:COMPARED]])).numpy()
    (fed,) = encode_chunks(network, network.forward, lambda row: load_image(files[row]), [slice(0, COMPARED)], runner)
    directions = np.random.default_rng(0).normal(size=(own.shape[1], 200))
    return {
        "preprocessing": name,
        "data_loader": FILES / theirs,
        "ours": FILES / ours,
        "ratio": theirs / ours,
        "lowest_correlation": score_correlations(own @ directions, fed @ directions).min(),
    }


def run() -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        files = _write_mosaics(Path(folder))
        return pd.DataFrame([alone(_measure, name, files) for name in NETWORKS])
