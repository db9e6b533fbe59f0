"""The passes of a locality experiment. One store serves every model of the backbone."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from cbm_audit.core.errors import InputError
from cbm_audit.core.seeds import generator
from cbm_audit.datasets import elements
from cbm_audit.datasets.annotations import Annotations
from cbm_audit.datasets.stored_images import Images, open_images
from cbm_audit.locality.areas import HidingSettings
from cbm_audit.locality.folder import ImageSet
from cbm_audit.locality.matching import own_regions, regions_in
from cbm_audit.locality.passes import CHUNK_ROWS, Passes
from cbm_audit.locality.patches import Patches
from cbm_audit.study.experiments.locality import Locality
from cbm_audit.study.stages.arguments import Folder, Runtime, StoreTarget
from cbm_audit.study.stages.backbones import checked_encoder
from cbm_audit.study.stages.running import Arithmetic
from cbm_audit.vision.backbones.backbone import Code
from cbm_audit.vision.backbones.kinds import AnyBackbone
from cbm_audit.vision.extraction import encode_chunks
from cbm_audit.vision.reader import NetworkReader


def _with_sizes(pictures: Images) -> ImageSet:
    """The job's identity covers the images' contents, so they need no digests here."""
    sizes = [pictures.load(row).size for row in range(len(pictures.ids))]
    return ImageSet("the task's images", pictures.ids, sizes, [""] * len(sizes), pictures.load)


def _counterfactuals(scenes: elements.Elements, patches: Patches) -> Passes:
    """Each of the images once for each concept, with that concept changed in every object that has it."""

    def load(number: int) -> Image.Image:
        image, concept = divmod(number, len(elements.CONCEPTS))
        row, name = int(patches.rows[image]), elements.CONCEPTS[concept]
        rng = generator("counterfactual", scenes.seed, row, name)
        changed = [elements.counterfactual(each, name, rng) for each in elements.scene(scenes.domain, scenes.seed, row)]
        return Image.fromarray(elements.render(changed, scenes.size))

    ids = [f"{patches.images.ids[row]} not {name}" for row in patches.rows for name in elements.CONCEPTS]
    return Passes("counterfactuals", ids, load, str)


def hide_regions(
    experiment: Locality,
    scenes: elements.Elements | None,
    backbone: AnyBackbone,
    folder: Path | None,
    runtime: Runtime,
    images: Path,
    truth: Folder,
    store: StoreTarget,
    threads: int,
    code: Code = "built in",
    weights: Path | None = None,
    space: Path | None = None,
) -> None:
    """`scenes` is the task, if that is Elements, which has masks and counterfactuals of its own."""
    pictures, known = _with_sizes(open_images(images, folder)), Annotations.load(truth)
    concepts, region_of, regions = list(known.concepts.columns), experiment.region_of, None
    if experiment.regions:
        regions = regions_in(pictures, experiment.regions, options=experiment.region_options())
    elif scenes:
        regions = elements.regions(scenes.domain, scenes.seed, scenes.images, scenes.size)
        region_of = dict.fromkeys(concepts, elements.OBJECT) if regions.names == [elements.OBJECT] else region_of
    own = own_regions(concepts, regions.names if regions else [], region_of)
    is_test = (known.rows["split"].reindex(pictures.ids) == "test").to_numpy()
    labels = np.where(is_test[:, None], known.concepts.reindex(pictures.ids).to_numpy(float), np.nan)

    encoder = checked_encoder(backbone, weights, space)
    settings = HidingSettings(experiment.images, experiment.point_radius, seed=0)
    patches = Patches.of(pictures, regions, own, labels, NetworkReader(encoder, "the backbone").view, settings)
    if not patches.hides_regions.any():
        raise InputError(f"{experiment.regions}: has no region for a test image with true labels. Give some.")
    hidden = patches.passes(patches.geometry.changes())
    changed = _counterfactuals(scenes, patches) if scenes else None
    arithmetic = Arithmetic.of(store, backbone.precision, runtime)

    def load(row: int) -> Image.Image:
        return changed.load(row - len(hidden.ids)) if changed and row >= len(hidden.ids) else hidden.load(row)

    def compute(todo: list[slice]) -> Iterator[np.ndarray]:
        with arithmetic.running(runtime, threads, backbone.is_thread_safe()) as runner:
            yield from encode_chunks(encoder.network, encoder, load, todo, runner)

    store.fill(
        [*hidden.ids, *(changed.ids if changed else [])],
        runtime.chunk_rows or CHUNK_ROWS,
        compute,
        arithmetic.recheck(code),
        images=[pictures.ids[row] for row in patches.rows],
        regions={concept: list(names) for concept, names in zip(concepts, own, strict=True)},
        geometry=patches.geometry.as_json(),
        counterfactuals=list(elements.CONCEPTS) if changed else [],
        **({"notes": regions.notes} if regions and regions.notes else {}),
        **arithmetic.details,
    )
