"""Raw concept scores from vision-language models. Thresholds are applied later, where scores are used."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.seeds import sample_by_id
from cbm_audit.datasets.stored_images import Images, open_images
from cbm_audit.storage.atomic import write_text
from cbm_audit.storage.store import open_store
from cbm_audit.study.labellers.kinds import NetworkLabeller
from cbm_audit.study.stages.arguments import Runtime, StoreTarget
from cbm_audit.study.stages.running import Arithmetic, row_ranges
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.feed import run_on_images
from cbm_audit.vision.labellers.embeddings import try_out
from cbm_audit.vision.labellers.labeller import Labeller
from cbm_audit.vision.runtime import Runner, weights_digest


def check_labeller(labeller: NetworkLabeller, concepts: Path, out: Path) -> None:
    names = json.loads(concepts.read_bytes())
    prompts = labeller.prompts_for(names, out.stem)
    print(*(f"{name}: {prompt!r}" for name, prompt in zip(names, prompts, strict=True)), sep="\n", flush=True)
    network = labeller.load()
    try_out(network, prompts, out.stem)
    write_text(out, weights_digest(network.module))


def _sample(images: Path, folder: Path | None, count: int | None) -> Images:
    pictures = open_images(images, folder)
    return pictures.select(sample_by_id(pictures.ids, count, "labelled"))


def _running(
    arithmetic: Arithmetic, runtime: Runtime, threads: int, thread_safe: bool
) -> AbstractContextManager[Runner]:
    """In bfloat16, OpenVINO would also round the scoring, which a labeller keeps in float32."""
    if arithmetic.precision != "float32":
        runtime = runtime.model_copy(update={"engine": "torch"})
    return arithmetic.running(runtime, threads, thread_safe)


def embed_images(
    labeller: NetworkLabeller, folder: Path | None, runtime: Runtime, images: Path, store: StoreTarget, threads: int
) -> None:
    pictures, arithmetic = _sample(images, folder, labeller.images), Arithmetic.of(store, labeller.precision, runtime)

    def compute(todo: list[slice]) -> Iterator[np.ndarray]:
        network: Labeller = labeller.load()
        with _running(arithmetic, runtime, threads, labeller.thread_safe) as runner:
            network.module.to(runner.device)
            yield from run_on_images(
                runner, network.module, network.embed, network.prepare, pictures.load, row_ranges(todo)
            )

    store.fill(pictures.ids, runtime.chunk_rows or labeller.chunk_rows, compute, **arithmetic.details)


def label(
    labeller: NetworkLabeller,
    folder: Path | None,
    runtime: Runtime,
    concepts: Path,
    weights: Path,
    store: StoreTarget,
    threads: int,
    images: Path | None = None,
    embeddings: Path | None = None,
) -> None:
    """From the kept `embeddings`, or else from the `images`. `weights` holds the digest that the check found."""
    names = json.loads(concepts.read_bytes())
    source = open_store(embeddings) if embeddings else _sample(Path(str(images)), folder, labeller.images)
    rows = sample_by_id(source.ids, labeller.images, "labelled")  # a backbone's activations cover every image
    if isinstance(source, Images) or labeller.precision != "auto":
        arithmetic = Arithmetic.of(store, labeller.precision, runtime)
    else:  # the choice was made when the images went through the network
        arithmetic = Arithmetic(source.details["precision"], is_auto=True)

    def compute(todo: list[slice]) -> Iterator[np.ndarray]:
        network: Labeller = labeller.load()
        if weights_digest(network.module) != weights.read_text():
            raise InputError(
                f"The weights of the labeller {weights.stem} differ from those checked earlier. If that is meant, "
                "delete its stores and run again with `--forcerun check_labeller`."
            )
        with _running(arithmetic, runtime, threads, labeller.thread_safe and isinstance(source, Images)) as runner:
            network.module.to(runner.device)
            with torch.inference_mode():
                score = network.scorer(labeller.prompts_for(names, weights.stem))
            if isinstance(source, Images):
                load = source.select(rows).load
                yield from run_on_images(
                    runner,
                    network.module,
                    lambda batch: score(network.embed(batch)),
                    network.prepare,
                    load,
                    row_ranges(todo),
                )
            else:
                read = source.values.row_reader()
                yield from runner.run(score, lambda row: torch.from_numpy(read(rows[row])), row_ranges(todo))

    ids, reworded = [source.ids[row] for row in rows], labeller.reworded(names)
    details = arithmetic.details | ({"reworded": reworded} if reworded else {})
    store.fill(ids, runtime.chunk_rows or labeller.chunk_rows, compute, concepts=names, **details)
