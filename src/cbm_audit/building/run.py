"""`build`, as users and the command call it. docs/build.md describes each step."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, get_args

import pandas as pd
from platformdirs import user_cache_path

from cbm_audit.building.evaluation import evaluation_of
from cbm_audit.building.from_images import Pictured, expected_time, load_backbones
from cbm_audit.building.model import BuiltModel
from cbm_audit.building.price import options_and_price
from cbm_audit.building.rows import in_the_order_of, require_labels_and_classes, with_test_rows
from cbm_audit.core.errors import InputError, some
from cbm_audit.data.given import Activations
from cbm_audit.evidence.views import with_activations
from cbm_audit.inputs.readers import as_activations
from cbm_audit.locality.finders import MIN_MARKED
from cbm_audit.locality.folder import open_folder
from cbm_audit.locality.matching import own_regions, suggestions
from cbm_audit.locality.passes import cache_folder
from cbm_audit.locality.tables import Tables
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.storage.store import is_store
from cbm_audit.training.build import Keep, model_of
from cbm_audit.training.candidates import Candidate


class NothingPassed(InputError):
    """No concept earned a pass, so there is no model. The tables say why."""

    def __init__(self, evaluation: pd.DataFrame, options: pd.DataFrame) -> None:
        nearest = evaluation.sort_values("auroc", ascending=False).iloc[0]
        super().__init__(
            f"No concept earned a pass on any of the features, so no model was built. The nearest is "
            f"{nearest['concept']!r}. {nearest['training_reason']} {nearest['next_step']} To have a model of concepts "
            'that aren\'t shown faithful, give --keep all (keep="all" in Python).'
        )
        self.evaluation, self.options = evaluation, options


def _fitted(features: Mapping[str, Activations], given: Tables, seed: int) -> list[Candidate]:
    """Fit each set of features on the same rows. The widest finds the copies among those."""
    widest = max(features.values(), key=lambda each: (each.ids is not None, each.values.shape[1]))
    loaded = given.evidence(widest)
    require_labels_and_classes(loaded)
    evidence, candidates = with_test_rows(loaded, seed), []
    for note in evidence.notes:
        warnings.warn(note, stacklevel=4)
    rows = evidence.population.activations
    for name, activations in features.items():
        candidates.append(Candidate.fit(name, with_activations(evidence, in_the_order_of(rows, activations)), seed))
        print(f"{name}: {candidates[-1].passes.sum()} of {len(evidence.concepts)} concept scores pass.", flush=True)
    return candidates


def _best(candidates: list[Candidate]) -> Candidate:
    return max(candidates, key=lambda candidate: candidate.merit)


def _result(candidates: list[Candidate], chosen: Candidate, keep: str, seed: int) -> ConceptModel:
    kept = chosen.kept(keep)
    evaluation = evaluation_of(chosen, kept, candidates)
    options, price = options_and_price(candidates, chosen, seed)
    if not len(kept):
        raise NothingPassed(evaluation, options)
    if len(refuted := evaluation["concept"][evaluation["kept"] & (evaluation["verdict"] == "unfaithful")]):
        warnings.warn(f"The head reads {some(refuted)}, which the test rows show to be unfaithful.", stacklevel=4)
    return replace(model_of(chosen, kept), features=chosen.name, evaluation=evaluation, options=options, price=price)


def _from_images(
    folder: str | os.PathLike[str],
    given: Tables,
    *,
    backbones: Any,
    regions: Any,
    region_of: Any,
    keep: str,
    cache: Path,
    device: str,
    seed: int,
) -> BuiltModel:
    images = open_folder(folder)
    outline = given.outline(images, "all to fit")
    require_labels_and_classes(outline)
    if region_of is not None and regions is None:
        raise InputError("region_of names regions, but none were given. Give regions too.")
    places = None if regions is None else given.regions(images, regions)
    if places and len(places.shapes.keys() & set(compress(images.ids, outline.population.is_train))) < MIN_MARKED:
        raise InputError(
            f"{places.origin}: has regions for fewer than {MIN_MARKED} training images. Give them for 100 or more, or "
            "leave them out; those of test images serve `cbm-audit check`."
        )
    own = own_regions(outline.concepts, places.names if places else [], region_of)
    for note in [*places.notes, *suggestions(outline.concepts, places.names, own, region_of)] if places else ():
        warnings.warn(note, stacklevel=3)
    networks = load_backbones(backbones, device)
    print(expected_time(networks, images, cache), flush=True)
    sources, features = {}, {}
    for network in networks:
        for layer, activations in network.features(images, cache).items():
            name = f"{network.name} at {layer}" if layer else network.name
            sources[name], features[name] = (network, layer), activations
    candidates = _fitted(features, given, seed)

    best = _best(candidates)
    network, layer = sources[best.name]
    reader, pictured = network.reader_of(layer, device), Pictured(images, places, own, cache, seed)
    finalists = [replace(best, model=replace(best.model, space=reader.space))]
    if any(own):
        try:
            finalists.append(pictured.at_parts(best, reader))
        except InputError as error:
            warnings.warn(f"The fit at parts wasn't tried. {error}", stacklevel=3)
    print("Testing where the concepts look.", flush=True)
    finalists = [pictured.hidden(each, reader) for each in finalists]
    model = _result([*finalists, *(each for each in candidates if each is not best)], _best(finalists), keep, seed)
    return BuiltModel.of(replace(model, extraction=network.settings(layer)), reader)


def build(
    features: Any,
    *,
    truth: Any,
    classes: Any = None,
    split: Any = None,
    groups: Any = None,
    surrogate: Any = None,
    regions: Any = None,
    backbones: Any = None,
    keep: Keep = "faithful",
    seed: int = 0,
    region_of: Any = None,
    cache: str | os.PathLike[str] | None = None,
    device: str = "auto",
    **reading: Any,
) -> BuiltModel:
    """Build a concept bottleneck model whose head reads only concepts that earned a pass (docs/build.md).

    The training rows choose the features and the concepts. `.evaluation`, `.price` and the accuracies in `.options`
    come from the test rows, or without those from a quarter that is set aside. If no concept passes, an InputError says
    why, and has the `.evaluation` and `.options`.

    Args:
        features: a folder of images, or a mapping from names to (N, d) activations.
        truth: true concept labels, as for `audit`. Its table may hold the `classes`, `split` and `groups` too.
        surrogate: a labeller's labels or scores, with which fewer true labels will do.
        regions: of some training images, as for `audit_images`, as is `region_of`. The fit at parts is then tried too.
        backbones: those to choose from, as for `extract`. A torch module comes in a pair with its preprocessing.
        keep: "faithful", or "all" to keep the other concepts too. `.evaluation` marks them.
        cache: the folder in which forward passes are kept. By default it is the user's cache folder.
        reading: how to read tables and regions, as for `audit_images`.
    """
    if keep not in get_args(Keep):
        raise InputError(f"keep: is {keep!r}. Give 'faithful' or 'all'.")
    if truth is None:
        raise InputError("truth is needed, and is None.")
    tables = {"truth": truth, "classes": classes, "split": split, "groups": groups, "surrogate": surrogate}
    given = Tables.of(tables | reading)
    if isinstance(features, str | os.PathLike) and Path(features).is_dir() and not is_store(Path(features)):
        kept = cache_folder(cache) or user_cache_path("cbm-audit")
        options = {"backbones": backbones, "regions": regions, "region_of": region_of}
        return _from_images(features, given, keep=keep, cache=kept, device=device, seed=seed, **options)
    if backbones is not None or regions is not None:
        raise InputError("backbones and regions need images. Give their folder, or leave those out.")
    named = features if isinstance(features, Mapping) else {"activations": features}
    if not named:
        raise InputError("features: is empty. Give a folder of images, or activations by name.")
    read = {str(name): as_activations(each, f"the features {name!r}") for name, each in named.items()}
    candidates = _fitted(read, given, seed)
    return BuiltModel.of(_result(candidates, _best(candidates), keep, seed))
