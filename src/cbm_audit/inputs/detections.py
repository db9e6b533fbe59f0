"""VLG-CBM's annotation folders: one JSON list of detections an image, named by the image's position."""

import json
from pathlib import Path

import numpy as np

from cbm_audit.core.errors import InputError, reading
from cbm_audit.data.given import Labels
from cbm_audit.inputs.names import trainer_key
from cbm_audit.inputs.tables.text import read_text


def annotation_files(folder: Path) -> list[Path]:
    return sorted((file for file in folder.glob("*.json") if file.stem.isdecimal()), key=lambda file: int(file.stem))


def read_annotations(folder: Path, concepts: list[str] | None = None) -> Labels:
    """Each concept's best detection score in each image; 0 where it wasn't detected."""
    files = annotation_files(folder)
    best: list[dict[str, float]] = []
    for position, file in enumerate(files):
        if int(file.stem) != position:
            raise InputError(f"{folder}: {position}.json is missing, so later rows would shift. Restore it.")
        best.append({})
        with reading(file, "a list of detections"):
            for entry in json.loads(read_text(file)):
                if "label" in entry:
                    key = trainer_key(entry["label"])
                    best[-1][key] = max(float(entry["logit"]), best[-1].get(key, 0.0))
    detected = sorted({key for image in best for key in image})
    keys = [trainer_key(name) for name in concepts or []]
    names = concepts if concepts and set(keys) & set(detected) else detected
    if not names:
        raise InputError(f"{folder}: holds no detection. Check that it is one split's annotation folder.")
    keys = [trainer_key(name) for name in names]
    return Labels(np.array([[image.get(key, 0.0) for key in keys] for image in best]), None, list(names), str(folder))
