"""Training, checking and running backbones. A network is loaded only when there is work for it."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cbm_audit.core.digests import digest_of, file_digest
from cbm_audit.core.errors import InputError
from cbm_audit.datasets import elements
from cbm_audit.datasets.stored_images import open_images
from cbm_audit.storage.atomic import write_bytes, write_text
from cbm_audit.storage.csv_files import write_csv
from cbm_audit.storage.store import open_store
from cbm_audit.study.placing import NOTE
from cbm_audit.study.stages.arguments import Runtime, StoreTarget
from cbm_audit.study.stages.running import Arithmetic
from cbm_audit.training.pcbm_text import TextPcbm
from cbm_audit.vision.backbones import convnet
from cbm_audit.vision.backbones.backbone import Code
from cbm_audit.vision.backbones.kinds import AnyBackbone
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.encoders import RANDOM_PREPROCESSING, Encoder
from cbm_audit.vision.extraction import encode_chunks
from cbm_audit.vision.layers import require_pooling
from cbm_audit.vision.runtime import loading, running

# Training amplifies rounding, and rounding depends on how sums are split over threads.
_TRAINING_THREADS = 2
_CHUNK_ROWS = 256
_WEIGHTS = "weights.safetensors"


def train_convnet(
    dataset: elements.Elements, epochs: int, seed: int, runtime: Runtime, images: Path, out: Path
) -> None:
    from safetensors.torch import save

    torch.set_num_threads(_TRAINING_THREADS)
    pixels, targets = open_store(images).read(), elements.backbone_targets(dataset.domain, dataset.seed, dataset.images)
    with running(runtime.device, "float32", runtime.batch_size, _TRAINING_THREADS) as runner:
        network, f1 = convnet.train_convnet(pixels, targets, epochs=epochs, seed=seed, device=runner.device)
    print(f"Held-out F1: {f1:.4f}")
    write_csv(pd.DataFrame([{"images": dataset.images, "epochs": epochs, "held_out_f1": f1}]), out / "backbone.csv")
    write_bytes(out / _WEIGHTS, save({name: tensor.contiguous() for name, tensor in network.state_dict().items()}))


def _encoder(backbone: AnyBackbone, trained: Path | None) -> Encoder:
    if isinstance(backbone, convnet.ConvNet):
        return Encoder(convnet.load_convnet(Path(str(trained), _WEIGHTS)), backbone.layer, backbone.pooling)
    return Encoder(backbone.load(), backbone.layer, backbone.pooling)


def check_backbone(backbone: AnyBackbone, out: Path, code: Code = "built in") -> None:
    encoder = _encoder(backbone, None)
    with loading(out.stem):
        print(f"The layer {encoder.layer!r} gives {encoder.width()} features.")
    if backbone.pooling != "mean":  # the default, which a pooled output ignores
        require_pooling(encoder)
    if encoder.network.prepares_at_random():
        print(f"{NOTE}{RANDOM_PREPROCESSING}")
    write_text(out, encoder.space())


def checked_encoder(backbone: AnyBackbone, trained: Path | None, space: Path | None) -> Encoder:
    encoder = _encoder(backbone, trained)
    if space and encoder.space() != space.read_text():
        raise InputError(
            f"The weights or preprocessing behind {space.stem} differ from those checked earlier. If that is meant, "
            "run again with `--forcerun check_backbone`. A custom backbone needs `weights`, or a factory that loads "
            "them."
        )
    return encoder


def extract(
    backbone: AnyBackbone,
    folder: Path | None,
    runtime: Runtime,
    images: Path,
    store: StoreTarget,
    threads: int,
    code: Code = "built in",
    weights: Path | None = None,
    space: Path | None = None,
) -> None:
    """A ConvNet comes with its trained `weights`, and any other backbone with the `space` that its check found."""
    pictures, arithmetic = open_images(images, folder), Arithmetic.of(store, backbone.precision, runtime)

    def compute(todo: list[slice]) -> Iterator[np.ndarray]:
        encoder = checked_encoder(backbone, weights, space)
        with arithmetic.running(runtime, threads, backbone.is_thread_safe()) as runner:
            yield from encode_chunks(encoder.network, encoder, pictures.load, todo, runner)

    if space:
        feature_space = space.read_text()
    else:
        feature_space = digest_of([file_digest(Path(str(weights), _WEIGHTS)), backbone.layer, backbone.pooling])
    store.fill(
        pictures.ids,
        runtime.chunk_rows or _CHUNK_ROWS,
        compute,
        arithmetic.recheck(code),
        space=feature_space,
        **arithmetic.details,
    )


def take_layer(backbone: AnyBackbone, layers: str, together: Path, space: Path, store: StoreTarget) -> None:
    """Copy the columns of the backbone's layer from `together`, the activations of all those `layers`."""
    source = open_store(together)

    def compute(todo: list[slice]) -> Iterator[np.ndarray]:
        depths = replace(checked_encoder(backbone, None, space), layer=layers).depths
        position = [depth.layer for depth in depths].index(backbone.layer)
        start = sum(depth.width() for depth in depths[:position])
        columns = slice(start, start + depths[position].width())
        return (source.values[rows][:, columns] for rows in todo)

    store.fill(source.ids, _CHUNK_ROWS, compute, **source.details | {"space": space.read_text()})


def embed_text(backbone: AnyBackbone, model: TextPcbm, space: Path, concepts: Path, store: StoreTarget) -> None:
    names = json.loads(concepts.read_bytes())
    prompts = model.prompts_for(names, store.path.stem)
    print(*(f"{name}: {prompt!r}" for name, prompt in zip(names, prompts, strict=True)), sep="\n", flush=True)

    def compute(todo: list[slice]) -> Iterator[np.ndarray]:
        network = checked_encoder(backbone, None, space).network
        with torch.inference_mode():
            vectors = network.embedded(prompts).numpy()
        return (vectors[rows] for rows in todo)

    store.fill(names, 4096, compute, space=space.read_text())
