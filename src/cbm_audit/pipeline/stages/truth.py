"""Labels that come from files: truth, classes, splits, concept lists and imported surrogate labels."""

import json
from pathlib import Path

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.types import name_key
from cbm_audit.datasets import broden, cifar, cub, elements, folder
from cbm_audit.datasets.annotations import Annotations
from cbm_audit.datasets.concept_lists import read_concept_list
from cbm_audit.io.atomic import replacing, write_text
from cbm_audit.io.inputs import as_labels
from cbm_audit.io.store import open_store
from cbm_audit.pipeline.config import sections as s
from cbm_audit.pipeline.job import Job
from cbm_audit.pipeline.stages.reading import parse, writer_for


def _annotate(job: Job, spec: s.Dataset) -> Annotations:
    if isinstance(spec, s.Elements):
        return elements.annotate(spec.domain, spec.seed, spec.images)
    source = job.input("archive") if "archive" in job.inputs else Path(str(spec.path))
    if isinstance(spec, s.Cifar):
        return cifar.load(source, spec.kind)[1]
    if isinstance(spec, s.Cub):
        return cub.annotate(cub.root_of(source), spec.attributes, spec.not_visible)
    if isinstance(spec, s.Broden):
        return broden.annotate(broden.root_of(source), spec.min_area, spec.min_images)
    ids = open_store(job.input("images")).ids
    if isinstance(spec, s.ConceptFolders):
        return broden.annotate_concept_folders(ids, str(spec.path))
    return folder.annotate(ids, spec.labels, spec.groups)


def read_truth(job: Job) -> None:
    spec = parse(s.Dataset, job.settings["dataset"])
    mapping = {name: [old] if isinstance(old, str) else old for name, old in spec.concept_map.items()}
    annotations = _annotate(job, spec).with_split(spec.test_share)
    with replacing(job.output) as draft:
        annotations.with_concept_map(mapping, f"datasets.{job.name}.concept_map").save(draft)


def list_concepts(job: Job) -> None:
    source = s.ConceptSource(**job.settings["source"])
    if source.dataset:
        names = list(Annotations.load(job.input("truth")).concepts.columns)
        if not names:
            raise InputError(
                f"The dataset {source.dataset!r} has no concept labels to take names from. Define a list under "
                "`concepts`, and name it in the `concepts` key of whatever needs one."
            )
    else:
        names = source.names or read_concept_list(source.path or job.input("download"))
    write_text(job.output, json.dumps(names, indent=0))


def import_labels(job: Job) -> None:
    truth = Annotations.load(job.input("truth"))
    ids, known = list(truth.rows.index), list(truth.concepts.columns)
    labels = as_labels(Path(job.settings["path"]), "surrogate", concepts=known)
    # A value of a categorical column that this labeller never chose is a concept all the same.
    listed = set(map(name_key, labels.names or []))
    unused = [n for n in known if name_key(n) not in listed and name_key(n).split("=")[0] in labels.categorical]
    table = folder.labels_for_images(labels, ids, (labels.names or []) + unused).set_axis(ids).dropna(how="all")
    if table.empty:
        raise InputError(f"{labels.origin}: every label in it is unknown. Fill it in.")
    writer_for(job, list(table.index), 4096, concepts=list(table.columns)).write_array(table.to_numpy(np.float32))
