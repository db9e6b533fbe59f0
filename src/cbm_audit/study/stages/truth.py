"""What comes from the user's files: truth, classes and splits, concept lists, surrogate labels and activations."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.datasets.annotations import Annotations
from cbm_audit.datasets.arrays import read_activations
from cbm_audit.datasets.concept_lists import ConceptSource, read_concept_list
from cbm_audit.datasets.kinds import AnyDataset
from cbm_audit.inputs.readers import read_rows
from cbm_audit.storage.atomic import write_text
from cbm_audit.study.labellers.file import FileLabeller
from cbm_audit.study.placing import NOTE
from cbm_audit.study.stages.arguments import Folder, StoreTarget


@contextmanager
def _showing_notes() -> Iterator[None]:
    """What a reader assumed or left out goes to the user's terminal, and not only to the job's log."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        yield
    for warning in caught:
        print(f"{NOTE}{warning.message}")


def read_truth(dataset: AnyDataset, beside: Path | None, out_folder: Path, archive: Path | None = None) -> None:
    """`beside` is a file outside the dataset's own that it reads too."""
    mapping = {name: [old] if isinstance(old, str) else old for name, old in dataset.concept_map.items()}
    with _showing_notes():
        annotations = dataset.annotate(archive).with_split(dataset.test_share)
    annotations.with_concept_map(mapping, f"datasets.{out_folder.name}.concept_map").save(out_folder)


def list_concepts(source: ConceptSource, out: Path, truth: Folder | None = None, download: Path | None = None) -> None:
    if truth:
        names = list(Annotations.load(truth).concepts.columns)
    else:
        names = source.names or read_concept_list(Path(str(source.path or download)))
    if not names:
        raise InputError(
            f"The dataset {source.dataset!r} has no concept labels to take names from. Define a list under "
            "`concepts`, and name it in the `concepts` key of whatever needs one."
        )
    write_text(out, json.dumps(names, indent=0))


def import_labels(labeller: FileLabeller, truth: Folder, store: StoreTarget) -> None:
    with _showing_notes():
        table = labeller.scores(Annotations.load(truth))

    def compute(todo: list[slice]) -> Iterator[np.ndarray]:
        for rows in todo:
            yield read_rows(table, np.arange(rows.start, rows.stop), "labels").values.astype(np.float32)

    store.fill(table.ids or [], 4096, compute, concepts=table.names)


def import_activations(path: Path, store: StoreTarget) -> None:
    found = read_activations(path)
    store.fill_with(found.ids or [], 256, found.values, space=found.space, features=found.features)
