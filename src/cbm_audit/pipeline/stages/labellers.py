"""Raw concept scores from vision-language models. Thresholds are applied later, where scores are used."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.seeds import sample_by_id
from cbm_audit.io.atomic import write_text
from cbm_audit.io.store import open_store
from cbm_audit.pipeline.config import sections as s
from cbm_audit.pipeline.job import Job
from cbm_audit.pipeline.stages.networks import fill, load_network, running
from cbm_audit.pipeline.stages.reading import Images, concepts_of, images_of, parse, prompts_for, writer_for

if TYPE_CHECKING:
    from cbm_audit.vision.labellers.labeller import Labeller


def _load(job: Job, spec: s.NetworkLabeller) -> "Labeller":
    from cbm_audit.vision.runtime import loading

    if isinstance(spec, s.EmbeddingLabeller):
        from cbm_audit.vision.labellers.embeddings import EmbeddingLabeller

        return EmbeddingLabeller(load_network(spec, job), spec.similarity)
    from cbm_audit.vision.labellers import grounding_dino, owlvit, questions

    with loading(spec.model):
        if isinstance(spec, s.GroundingDino):
            return grounding_dino.GroundingDino(str(spec.model), spec.concepts_per_prompt)
        return (owlvit.OwlViT if isinstance(spec, s.OwlViT) else questions.QuestionAnswerer)(str(spec.model))


def check_labeller(job: Job) -> None:
    import torch

    from cbm_audit.vision.runtime import weights_digest

    spec = parse(s.Labeller, job.settings["labeller"])
    prompts, labeller = prompts_for(job, spec), _load(job, spec)
    with torch.inference_mode():
        labeller.scorer(prompts)
    write_text(job.output, weights_digest(labeller.module))


def _sample(job: Job, spec: s.NetworkLabeller) -> Images:
    images = images_of(job)
    rows = sample_by_id(images.ids, spec.images, "labelled")
    return Images([images.ids[row] for row in rows], lambda position: images.load(int(rows[position])))


def _chunk_rows(spec: s.NetworkLabeller) -> int:
    """Under a minute's work on a laptop, which is the most that a kill can cost."""
    return 256 if isinstance(spec, s.EmbeddingLabeller) else 16


def _run(
    job: Job,
    spec: s.NetworkLabeller,
    todo: list[slice],
    steps: Callable[["Labeller"], tuple[Callable[[Any], Any], Callable[[int], Any]]],
) -> Iterator[np.ndarray]:
    """`steps` gives the function of a batch and the function that prepares a row."""
    import torch

    from cbm_audit.vision.runtime import weights_digest

    labeller = _load(job, spec)
    if "weights" in job.inputs and weights_digest(labeller.module) != job.input("weights").read_text():
        raise InputError(
            f"The weights of the labeller {job.name} differ from those checked earlier. If that is meant, delete "
            "its stores and run again with `--forcerun check_labeller`."
        )
    with running(job, spec.precision) as runner:
        labeller.module.to(runner.device)
        with torch.inference_mode():
            forward, prepare = steps(labeller)
        yield from runner.run(forward, prepare, (range(rows.start, rows.stop) for rows in todo))


def embed_images(job: Job) -> None:
    spec = parse(s.Labeller, job.settings["labeller"])
    images = _sample(job, spec)

    def steps(labeller: "Labeller") -> tuple[Callable[[Any], Any], Callable[[int], Any]]:
        return labeller.embed, lambda row: labeller.prepare(images.load(row))

    fill(job, writer_for(job, images.ids, _chunk_rows(spec)), lambda todo: _run(job, spec, todo, steps))


def label(job: Job) -> None:
    spec = parse(s.Labeller, job.settings["labeller"])
    kept = open_store(job.input("embeddings")) if "embeddings" in job.inputs else None
    images = None if kept else _sample(job, spec)

    def steps(labeller: "Labeller") -> tuple[Callable[[Any], Any], Callable[[int], Any]]:
        import torch

        score = labeller.scorer(prompts_for(job, spec))
        if images:
            return lambda batch: score(labeller.embed(batch)), lambda row: labeller.prepare(images.load(row))
        assert kept
        read = kept.values.row_reader()
        return score, lambda row: torch.from_numpy(read(row))

    ids = kept.ids if kept else images.ids  # type: ignore[union-attr]
    writer = writer_for(job, ids, _chunk_rows(spec), concepts=concepts_of(job))
    fill(job, writer, lambda todo: _run(job, spec, todo, steps))


embed_images_shard = embed_images
label_shard = label
