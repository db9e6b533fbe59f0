"""An audit from a folder of images and any model, with the hiding test and maps."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from cbm_audit.auditing.prepare import prepare
from cbm_audit.auditing.result import AuditReport
from cbm_audit.auditing.run import requested_checks
from cbm_audit.auditing.thresholds import with_thresholds
from cbm_audit.core.errors import InputError, some
from cbm_audit.core.parallel import take_rows
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.given import Activations, Labels
from cbm_audit.data.regions import Regions
from cbm_audit.data.verdict import Action
from cbm_audit.datasets.concept_lists import read_concept_list
from cbm_audit.datasets.image_files import image_files
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.sources import Sources
from cbm_audit.inputs.readers import as_activations, as_path
from cbm_audit.locality.areas import MAX_IMAGES, POINT_RADIUS, HidingSettings
from cbm_audit.locality.check import audit_with_hiding
from cbm_audit.locality.extraction import activations_of
from cbm_audit.locality.finders import MIN_MARKED
from cbm_audit.locality.folder import ImageSet, open_folder
from cbm_audit.locality.maps import Scorer
from cbm_audit.locality.matching import own_regions, suggestions
from cbm_audit.locality.passes import Passes, cache_folder, is_stale, run_passes
from cbm_audit.locality.readers import Reader, as_reader, backbone_of, first_outputs
from cbm_audit.locality.running import judges_in, run_hiding
from cbm_audit.locality.shown import report_maps
from cbm_audit.locality.tables import Tables
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.models.given_head import GivenHead
from cbm_audit.models.importers import as_model

_TRIED = 4  # images
_SAME_ACTIVATIONS = 0.05  # the relative difference that half precision may explain


def audit_images(
    images: str | os.PathLike[str],
    model: Any,
    *,
    backbone: Any = None,
    concepts: Any = None,
    regions: Any = None,
    region_of: Any = None,
    cache: str | os.PathLike[str] | None = None,
    preprocess: Any = None,
    layer: str = "output",
    pooling: str | None = None,
    max_images: int = MAX_IMAGES,
    point_radius: float = POINT_RADIUS,
    maps: int = 6,
    device: str = "auto",
    batch_size: int = 16,
    activations: Any = None,
    thresholds: Any = None,
    seed: int = 0,
    rules: Mapping[str, float] | None = None,
    measures: Sequence[str] = (),
    **tables: Any,
) -> AuditReport:
    """Audit a model on the images below a folder, and test where each concept looks (docs/where.md).

    Args:
        images: the folder. An image's id is its path below it.
        model: a function from a list of PIL images to (n, K) scores, or to a table of them by name; a torch module
            that gives (n, K) scores, with `preprocess`; or a concept model or its path, with `backbone` unless it
            comes from `build`.
        backbone: as for `extract`, as are `preprocess`, `layer`, `pooling`, `device` and `batch_size`.
        concepts: the names of a function's or module's K outputs, or a file of them.
        regions: a table, a folder of masks, or an annotation tool's export (docs/regions.md).
        region_of: each concept's region or regions. Any other concept takes those that its name mentions.
        cache: a folder in which a network's passes are kept, and resumed. A plain function's never are.
        max_images: in how many images areas are hidden.
        point_radius: of the disc that hides a point, as a share of the image's shorter side.
        maps: for how many concepts the report shows maps.
        activations: the backbone's, if you have extracted them already.
        tables: `truth`, `split`, `groups`, `classes` and the other keywords of `audit`; and `region_units`,
            `box_format` and `mask_values`, for regions that leave those open.
    """
    limits, checks, given = VerdictRules.of(rules), requested_checks(measures), Tables.of(tables)
    settings, kept = HidingSettings(max_images, point_radius, seed), cache_folder(cache)
    saved, names = _concept_model(model, backbone, concepts, activations), _names(concepts)
    folder = open_folder(images)
    outline = given.outline(folder)
    known = [*(saved.concept_names if saved else names or []), *outline.concepts]
    places = _regions(folder, given, regions, region_of, known)
    options: dict[str, Any] = {"preprocess": preprocess, "layer": layer, "pooling": pooling}
    options |= {"device": device, "batch_size": batch_size}
    if saved:
        scorer = Scorer.of(
            saved, as_reader(backbone_of(saved) if backbone is None else backbone, "backbone", **options), folder
        )
        _try_head(given, lambda: saved.concept_scores(first_outputs(scorer.reader, folder, _TRIED)))
        features = _features(folder, scorer.reader, activations, kept)
        evidence = given.evidence(features, "audit", model=saved)
    else:
        scorer = Scorer(as_reader(model, "model", **options))
        _try_head(given, lambda: first_outputs(scorer.reader, folder, _TRIED))
        evidence = given.evidence(None, "audit", scores=_scores(folder, scorer.reader, names, kept))
    own = own_regions(evidence.concepts, places.names if places else [], region_of)
    notes = _notes(evidence, scorer.reader, names, kept)
    if places:
        notes += [*places.notes, *suggestions(evidence.concepts, places.names, own, region_of)]
    case = prepare(with_thresholds(replace(evidence, notes=(*evidence.notes, *notes)), thresholds), limits, seed)

    tested = run_hiding(case, scorer, folder, places, own, settings, kept)

    sources = {"images": images, "backbone": backbone, "model": model, "regions": regions, "region_of": region_of}
    sources |= {"layer": None if layer == "output" else layer, "pooling": pooling}
    marked = set(compress(folder.ids, outline.population.is_train)).intersection(places.shapes if places else ())
    repair = _repair_action(sources, given) if saved and len(marked) >= MIN_MARKED else None
    report = audit_with_hiding(case, tested, checks, _for_commands(evidence, given, images, model, thresholds), repair)
    shown = (
        [report_maps(report.concepts, maps, scorer, folder, judges_in(folder, case), tested, kept)] if maps > 0 else []
    )
    return replace(
        report,
        _image_files=image_files(images, evidence.samples.activations.ids, evidence.samples.activations.origin),
        _sections=(*report._sections, *shown),
    )


def _concept_model(model: Any, backbone: Any, concepts: Any, activations: Any) -> ConceptModel | None:
    """None for a model that reads images by itself."""
    if not isinstance(model, ConceptModel | str | os.PathLike | np.ndarray):
        if backbone is not None or activations is not None:
            raise InputError("backbone and activations go with a saved concept model. Leave them out for this model.")
        return None
    if concepts is not None:
        raise InputError("concepts: a concept model has its own names. Leave it out.")
    return as_model(model)


def _try_head(given: Tables, first_scores: Callable[[], np.ndarray]) -> None:
    """Find a head's faults before all the images go through the network."""
    if given.data.get("head") is not None:
        GivenHead.of(given.data["head"], np.nan_to_num(first_scores()))


def _names(concepts: Any) -> list[str] | None:
    if path := as_path(concepts):
        return read_concept_list(path)
    return None if concepts is None else [str(name) for name in concepts]


def _regions(folder: ImageSet, given: Tables, regions: Any, region_of: Any, concepts: list[str]) -> Regions | None:
    if regions is None:
        if region_of is not None:
            raise InputError("region_of names regions, but none were given. Give regions too.")
        return None
    places = given.regions(folder, regions)
    own_regions(concepts, places.names, region_of)  # for its errors
    return places


def _features(folder: ImageSet, reader: Reader, activations: Any, cache: Path | None) -> Activations:
    """Given activations must be this backbone's, or every difference would be put down to hiding."""
    if activations is None:
        return activations_of(folder, reader, cache)
    given = as_activations(activations)
    own = folder.select(folder.rows_of(given.ids, given.origin).tolist())
    if is_stale(Path(given.origin), own):
        raise InputError(f"{given.origin}: was extracted before these images changed. Extract again, or leave it out.")
    rows = np.unique(np.linspace(0, given.values.shape[0] - 1, 4).astype(int))
    theirs = take_rows(given.values, rows).astype(float)
    ours = first_outputs(reader, own.select(rows.tolist()), len(rows))
    if ours.shape != theirs.shape or np.linalg.norm(ours - theirs) > _SAME_ACTIVATIONS * np.linalg.norm(ours):
        raise InputError(
            f"{given.origin}: isn't what {reader.name} gives for these images. Give the backbone and layer that it was "
            "extracted with, or leave it out."
        )
    return given


def _scores(folder: ImageSet, reader: Reader, names: list[str] | None, cache: Path | None) -> Labels:
    width = first_outputs(reader, folder).shape[1]
    if reader.columns and names and sorted(reader.columns) != sorted(names):
        raise InputError(
            f"{reader.name} returned the columns {some(reader.columns)}, and the concepts are {some(names)}. Leave out "
            "`concepts`, or return an array."
        )
    names = reader.columns or names
    if names is not None and len(names) != width:
        raise InputError(
            f"{reader.name} returned {width} scores for one image, and there are {len(names)} concepts. It must "
            f"return the shape (images, {len(names)})."
        )
    origin = f"{reader.name[0].lower()}{reader.name[1:]} on {folder.origin}"
    return Labels(run_passes(reader, Passes.of(folder), cache), folder.ids, names, origin)


def _notes(evidence: Evidence, reader: Reader, names: list[str] | None, cache: Path | None) -> list[str]:
    notes = []
    if evidence.model is None and not (names or reader.columns):
        notes.append(f"The model's outputs were taken to be {some(evidence.scores.names)}, in that order.")
    if cache and reader.identity is None:
        notes.append("Nothing was cached, since a plain function can change unnoticed. A torch module is cached.")
    return notes


def _for_commands(evidence: Evidence, given: Tables, images: Any, model: Any, thresholds: Any) -> Sources | None:
    """Commands on arrays can only be printed if the activations are in a file."""
    store = Path(evidence.samples.activations.origin)
    if evidence.model is None or not store.exists():
        return None
    return Sources(store, model=model, images=images, thresholds=thresholds, reading=given.reading, **given.data)


def _repair_action(sources: dict[str, Any], given: Tables) -> Action | None:
    """Return the repair at parts, if every input can be written on a command line."""
    tables = {name: given.data.get(name) for name in ("truth", "classes", "split", "groups")}
    inputs = {name: value for name, value in (sources | tables).items() if value is not None}
    if not all(isinstance(value, str | os.PathLike) for value in inputs.values()):
        return None
    reading = {name: value for name, value in given.reading.items() if value}
    return Action("repair-parts", inputs | reading | given.region_options.given())
