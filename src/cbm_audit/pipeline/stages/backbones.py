"""Training, checking and running backbones."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cbm_audit.core.digests import digest_of, file_digest
from cbm_audit.core.errors import InputError
from cbm_audit.datasets import elements
from cbm_audit.io.atomic import replacing, write_text
from cbm_audit.io.store import open_store
from cbm_audit.io.tables import write_csv
from cbm_audit.pipeline.config import sections as s
from cbm_audit.pipeline.job import Job
from cbm_audit.pipeline.stages.networks import fill, load_network, running
from cbm_audit.pipeline.stages.reading import concepts_of, images_of, parse, prompts_for, writer_for

if TYPE_CHECKING:
    from cbm_audit.vision.encoders import Encoder

# Training amplifies rounding, and rounding depends on how sums are split over threads.
_TRAINING_THREADS = 2


def train_convnet(job: Job) -> None:
    import torch
    from safetensors.torch import save

    from cbm_audit.vision import convnet

    torch.set_num_threads(_TRAINING_THREADS)
    data, epochs = s.Elements(**job.settings["dataset"]), job.settings["epochs"]
    pixels = open_store(job.input("images")).read()
    targets = elements.backbone_targets(data.domain, data.seed, data.images)
    with running(job, "float32") as runner:
        network, f1 = convnet.train_convnet(
            pixels, targets, epochs=epochs, seed=job.settings["seed"], device=runner.device
        )
    print(f"Held-out F1: {f1:.4f}")
    with replacing(job.output) as draft:
        write_csv(pd.DataFrame([{"images": data.images, "epochs": epochs, "held_out_f1": f1}]), draft / "backbone.csv")
        (draft / "weights.safetensors").write_bytes(save({k: v.contiguous() for k, v in network.state_dict().items()}))


def _encoder(job: Job, spec: s.Backbone) -> "Encoder":
    from cbm_audit.vision.encoders import Encoder

    return Encoder(load_network(spec, job), spec.layer, spec.pooling)


def check_backbone(job: Job) -> None:
    from cbm_audit.vision.runtime import loading

    encoder = _encoder(job, parse(s.Backbone, job.settings["backbone"]))
    with loading(job.name):
        print(f"The layer {encoder.layer!r} gives {encoder.width()} features.")
    write_text(job.output, encoder.space())


def _space(job: Job, spec: s.Backbone) -> str:
    if isinstance(spec, s.ConvNet):
        return digest_of([file_digest(job.input("weights") / "weights.safetensors"), spec.layer, spec.pooling])
    return job.input("space").read_text()


def _checked_encoder(job: Job, spec: s.Backbone) -> "Encoder":
    encoder = _encoder(job, spec)
    if "space" in job.inputs and encoder.space() != _space(job, spec):
        raise InputError(
            f"The weights or preprocessing behind {job.name} differ from those checked earlier. If that is meant, run "
            "again with `--forcerun check_backbone`. A custom backbone needs `weights`, or a factory that loads them."
        )
    return encoder


def extract(job: Job) -> None:
    spec, images = parse(s.Backbone, job.settings["backbone"]), images_of(job)

    def compute(todo: list[slice]) -> Iterator[np.ndarray]:
        encoder = _checked_encoder(job, spec)
        with running(job, spec.precision) as runner:
            encoder.network.module.to(runner.device)
            chunks = (range(rows.start, rows.stop) for rows in todo)
            yield from runner.run(encoder, lambda row: encoder.network.prepare(images.load(row)), chunks)

    fill(job, writer_for(job, images.ids, 256, space=_space(job, spec)), compute)


extract_shard = extract


def embed_text(job: Job) -> None:
    import torch

    spec = parse(s.Backbone, job.settings["backbone"])
    embed = _checked_encoder(job, spec).network.embed_text
    assert embed is not None
    with torch.inference_mode():
        vectors = embed(prompts_for(job, s.TextPcbm(**job.settings["model"]))).float().numpy()
    writer_for(job, concepts_of(job), 4096, space=_space(job, spec)).write_array(vectors)
