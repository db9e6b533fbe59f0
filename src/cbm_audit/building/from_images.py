"""The part of `build` that runs networks: features at several depths, the fit at parts, and the hiding test."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.parallel import map_rows
from cbm_audit.data.given import Activations
from cbm_audit.data.regions import Regions
from cbm_audit.evidence.views import scores_of, with_activations
from cbm_audit.locality.areas import MAX_IMAGES, HidingSettings
from cbm_audit.locality.check import with_hiding
from cbm_audit.locality.extraction import activations_of
from cbm_audit.locality.finders import find_parts, learnable_parts
from cbm_audit.locality.folder import ImageSet
from cbm_audit.locality.maps import Scorer
from cbm_audit.locality.passes import Passes, is_cached
from cbm_audit.locality.readers import NAMED_KINDS, Reader, as_reader, first_outputs, is_module, with_layers
from cbm_audit.locality.running import run_hiding
from cbm_audit.training.candidates import Candidate
from cbm_audit.vision.backbones.naming import named_backbone
from cbm_audit.vision.encoders import AND, OUTPUT
from cbm_audit.vision.reader import NetworkReader

# Self-supervised features carry the most concepts for their cost, and a small ConvNet is cheap and unlike them.
BACKBONES = ("facebook/dinov2-small", "resnet18.a1_in1k")
_TIMED = 4
_HIDDEN_WITHOUT_REGIONS = 100


@dataclass(frozen=True, eq=False)
class Backbone:
    name: str
    given: Any
    reader: Reader  # of all the depths that are tried

    @classmethod
    def of(cls, given: Any, device: str) -> "Backbone":
        reader = as_reader(given, "backbones", device=device)
        states_its_layer = isinstance(given, Mapping) and "layer" in given
        if isinstance(reader, NetworkReader) and not states_its_layer and (inner := reader.inner_depths()):
            reader = reader.at(AND.join([*inner, OUTPUT]))
        return cls(reader.name, given, reader)

    def features(self, images: ImageSet, cache: Path) -> dict[str | None, Activations]:
        """Return the activations by their layers: all depths together, and the last alone."""
        found, reader = activations_of(images, self.reader, cache), self.reader
        if not isinstance(reader, NetworkReader):
            return {None: found}
        last, width = reader.encoder.depths[-1].layer, reader.last_width()
        alone = replace(found, values=map_rows(lambda block: block[:, -width:], found.values), space=None)
        return {last: alone, reader.encoder.layer: found}

    def reader_of(self, layer: str | None, device: str) -> Reader:
        """Return the reader of those layers, as a later command would load it."""
        if isinstance(self.reader, NetworkReader) and layer != self.reader.encoder.layer:
            return as_reader(self.given, "backbones", layer=layer, device=device)
        return self.reader

    def settings(self, layer: str | None) -> dict[str, str] | None:
        """Return what loads it again, if it has a name."""
        if not isinstance(self.given, str | os.PathLike | Mapping) or layer is None:
            return None
        named = named_backbone(self.given if isinstance(self.given, Mapping) else os.fspath(self.given)).model_dump(
            mode="json", exclude_none=True
        )
        if Path(named.get("model", "?")).is_dir():
            named["model"] = str(Path(named["model"]).absolute())
        return named | {"layer": layer} if named["kind"] in NAMED_KINDS else None


def load_backbones(given: Any, device: str) -> list[Backbone]:
    is_several = isinstance(given, list | tuple) and not (given and is_module(given[0]))
    backbones = [
        Backbone.of(each, device) for each in (BACKBONES if given is None else given if is_several else [given])
    ]
    if not backbones:
        raise InputError("backbones: is empty. Name one, or leave it out.")
    names = [each.name for each in backbones]
    return [
        replace(each, name=f"{each.name} {number + 1}") if names.count(each.name) > 1 else each
        for number, each in enumerate(backbones)
    ]


def expected_time(backbones: list[Backbone], images: ImageSet, cache: Path) -> str:
    """Time a few images, and say how long the backbones that aren't cached will take."""
    waiting = [each for each in backbones if not is_cached(each.reader, Passes.of(images), cache)]
    if not waiting:
        return f"The features of these images are in {cache} already."
    count, start = min(_TIMED, len(images.ids)), time.perf_counter()
    for each in waiting:
        first_outputs(each.reader, images, count)
    minutes = max(round((time.perf_counter() - start) / count * len(images.ids) / 60), 1)
    return (
        f"Extracting {len(images.ids):,} images with {' and '.join(each.name for each in waiting)} will take about "
        f"{minutes} min. The features are kept in {cache}, and an interrupted run goes on where it stopped."
    )


@dataclass(frozen=True, eq=False)
class Pictured:
    """The images behind the candidates, and their regions."""

    images: ImageSet
    regions: Regions | None
    own: list[tuple[str, ...]]  # each concept's regions
    cache: Path
    seed: int

    def at_parts(self, plain: Candidate, backbone: Reader) -> Candidate:
        """Return the candidate in which each concept that has a region reads features pooled there."""
        assert self.regions is not None
        reader, samples = with_layers(backbone, "the fit at parts"), plain.evidence.samples
        is_train = np.isin(np.arange(len(self.images.ids)), samples.positions[samples.is_train])
        wanted = sorted(set(filter(None, self.own)))
        marked, parts = learnable_parts(self.images, self.regions, is_train, wanted, self.seed)
        positions = reader.positions(reader.layer_for_parts(self.images.load(marked[0])))
        pooling = find_parts(positions, self.images.select(marked), self.regions, parts)
        evidence = with_activations(plain.evidence, activations_of(self.images, reader.with_parts(pooling), self.cache))
        blocks = pooling.blocks(evidence.samples.width)
        own_blocks = [blocks[parts.index(part) + 1 if part in parts else 0] for part in self.own]
        fitted = Candidate.fit(f"{plain.name}, at parts", evidence, self.seed, own_blocks)
        return replace(fitted, model=replace(fitted.model, parts=pooling))

    def hidden(self, candidate: Candidate, reader: Reader) -> Candidate:
        """Add the hiding test, on training images, for the concepts that track their names."""
        case, verdicts = candidate.case, candidate.verdicts
        skipped = [k for k, verdict in enumerate(verdicts) if verdict.requirements["tracks_name"].state != "shown"]
        own_scores = replace(case.evidence, scores=scores_of(candidate.model, case.evidence))
        of_model = replace(case, evidence=own_scores, is_out_of_fold=np.array(False))
        settings = HidingSettings(
            MAX_IMAGES if any(self.own) else _HIDDEN_WITHOUT_REGIONS, seed=self.seed, has_grid=False
        )
        scorer = Scorer.of(candidate.model, reader, self.images)
        tested = run_hiding(of_model, scorer, self.images, self.regions, self.own, settings, self.cache, skipped)
        return replace(candidate, case=with_hiding(case, tested))
