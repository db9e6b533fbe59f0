"""What is known about one set of images: a record of the types in `data`. N rows, K concepts, C classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cbm_audit.core.arrays import unknown
from cbm_audit.data.given import Reading
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.data.samples import Samples
from cbm_audit.data.scores import Scores, Surrogate
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.models.given_head import GivenHead


@dataclass(frozen=True, eq=False)
class Evidence:
    samples: Samples  # the N rows in memory, which every field below follows
    population: Samples  # every row of the input
    concepts: list[str]  # the names of the model's units, and then the concepts that only other inputs have
    truth: LabelSample
    scores: Scores  # of the model under audit
    class_table: np.ndarray  # (C, K), and then rows for classes that only the table knows
    model: ConceptModel | None = None
    head: GivenHead | None = None  # in the place of the model's
    surrogate: Surrogate | None = None
    auxiliary: "Evidence | None" = None  # the set that the concepts were learnt on
    categorical: frozenset[str] = frozenset()  # the keys of the attributes that were declared so
    site_column: str | None = None  # the column of the true labels that gave the sites, and so is no concept
    has_copies_grouped: bool = False  # rows that repeat each other already share a group
    readings: tuple[Reading, ...] = ()  # how each table was read
    notes: tuple[str, ...] = ()  # what had to be assumed

    @classmethod
    def of(cls, samples: Samples, concepts: list[str], **known: Any) -> "Evidence":
        """Any field can be given; the others are unknown."""
        blank: dict[str, Any] = {
            "population": samples,
            "truth": LabelSample.none(len(samples), len(concepts)),
            "scores": Scores.none(len(samples)),
            "class_table": unknown(0, len(concepts)),
        }
        return cls(samples=samples, concepts=concepts, **(blank | known))
