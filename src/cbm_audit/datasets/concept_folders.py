"""An auxiliary concept set as folders of positives and negatives."""

from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Literal

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError
from cbm_audit.datasets.annotations import Annotations
from cbm_audit.datasets.dataset import ImageFiles


class ConceptFolders(ImageFiles):
    kind: Literal["concept_folders"]

    def annotate(self, unpacked: Path | None) -> Annotations:
        return annotate(self.ids(unpacked), str(self.path))


def annotate(ids: list[str], origin: str) -> Annotations:
    """<concept>/positives/* and <concept>/negatives/*. An image says nothing about the other concepts."""
    columns: dict[str, np.ndarray] = defaultdict(lambda: np.full(len(ids), np.nan, dtype=np.float32))
    for row, name in enumerate(ids):
        parts = PurePosixPath(name).parts
        side = next((i for i in range(1, len(parts) - 1) if parts[i].lower() in ("positives", "negatives")), None)
        if side is None:
            raise InputError(
                f"{origin}: {name} isn't in <concept>/positives or <concept>/negatives. Move or remove it."
            )
        columns[parts[side - 1]][row] = parts[side].lower() == "positives"
    return Annotations.of(ids, concepts=pd.DataFrame(dict(columns)))
