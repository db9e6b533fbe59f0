"""A model as one safetensors file, with its description in the header. docs/stores.md has the format."""

import hashlib
import json
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from safetensors.numpy import load, save

from cbm_audit.core.errors import InputError, reading
from cbm_audit.data.fitted import FittedRows
from cbm_audit.models.parts import PartPooling
from cbm_audit.models.record import ModelRecord
from cbm_audit.solvers.linear import Linear
from cbm_audit.storage.atomic import write_bytes
from cbm_audit.storage.outputs import Outputs, starts_with

Model = TypeVar("Model", bound=ModelRecord)
FILE_NAME = "model.safetensors"

FORMAT_VERSION = 3
_TABLES = ("evaluation", "options", "price")
_STORED_AS = {"fingerprints": "prints"}  # the fields of a record whose key in the file differs


def _checksum(text: str, arrays: dict[str, np.ndarray]) -> str:
    content = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        content.update(name.encode() + arrays[name].tobytes())
    return content.hexdigest()


def saved_metadata(path: Path) -> dict[str, str] | None:
    """The header's metadata, if this file was written by `write_model`."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = file.read(length) if length < 10**8 else b""
    return json.loads(header)["__metadata__"] if header[:1] == b"{" and b'"cbm_audit"' in header else None


def write_model(model: ModelRecord, path: Path) -> None:
    if path.is_file() and path.stat().st_size and _description(path) is None:
        raise InputError(f"{path}: exists, and isn't a model saved here, so it was left as it is. Choose another name.")
    named = {f"layer{number}": layer for number, layer in enumerate(model.layers)}
    named |= {name: part for name, part in (("head", model.head), ("residual", model.residual)) if part}
    arrays = {"thresholds": model.thresholds.astype(np.float64)}
    for name, part in named.items():
        arrays |= {f"{name}.weights": part.weights.astype(np.float64), f"{name}.bias": part.bias.astype(np.float64)}
    for number, record in enumerate(model.fitted):
        parts = {name: values for name, values in vars(record).items() if isinstance(values, np.ndarray)}
        arrays |= {f"fitted{number}/{_STORED_AS.get(name, name)}": values for name, values in parts.items()}
    if model.parts:
        arrays["finders"] = model.parts.finders
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    about = {
        "format_version": FORMAT_VERSION,
        "concept_names": model.concept_names,
        "class_names": model.class_names,
        "space": model.space,
        "scores_are_standardised": model.scores_are_standardised,
        "repairs": model.repairs,
        "has_unrecorded_fit": model.has_unrecorded_fit,
        "part_layer": model.parts.layer if model.parts else None,
        "fitted": [{"from_labeller": record.from_labeller} for record in model.fitted],
        "features": model.features,
        "extraction": model.extraction,
    }
    about |= {name: None if (table := getattr(model, name)) is None else table.to_dict("list") for name in _TABLES}
    text = json.dumps(about)
    write_bytes(path, save(arrays, metadata={"cbm_audit": text, "checksum": _checksum(text, arrays)}))


def _records(about: dict[str, Any], arrays: dict[str, np.ndarray]) -> tuple[FittedRows, ...]:
    records = [dict(fields) for fields in about["fitted"]]
    field_of = {key: field for field, key in _STORED_AS.items()}
    for name, values in arrays.items():
        if name.startswith("fitted"):
            number, key = name.removeprefix("fitted").split("/")
            records[int(number)][field_of.get(key, key)] = values
    return tuple(FittedRows(**fields) for fields in records)


def _records_of_format_1(about: dict[str, Any]) -> tuple[FittedRows, ...]:
    """Only label repairs had one: lists of row marks for the concepts, for each concept, and for the head."""
    marks = np.array(sorted({*about.get("fitted_rows", ()), *about.get("head_rows", ())}))
    if not len(marks):
        return ()
    by_concept = about.get("fitted_by_concept") or [about["fitted_rows"]]
    record = FittedRows(
        ids=np.array([int(mark, 16) for mark in marks], dtype=np.int64),
        fingerprints=np.empty((len(marks), 0), dtype=np.float32),
        for_concepts=np.column_stack([np.isin(marks, own) for own in by_concept]),
        for_head=np.isin(marks, about.get("head_rows", ())),
    )
    return (record,)


def _repairs(about: dict[str, Any]) -> tuple[str, ...]:
    if about["format_version"] > 1:
        return tuple(about["repairs"])
    if about.get("fitted_rows"):
        return ("labels",)
    return () if about["evaluation"] is None else ("shift",)


def read_model(path: Path, model_type: type[Model]) -> Model:
    with reading(path, "a saved model"):
        metadata = saved_metadata(path)
        if metadata is None:
            raise ValueError("its header is damaged")
        about = json.loads(metadata["cbm_audit"])
        if about["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path}: was saved by a later release (format {about['format_version']}). Upgrade cbm-audit."
            )
        arrays = load(path.read_bytes())
        if _checksum(metadata["cbm_audit"], arrays) != metadata["checksum"]:
            raise ValueError("its checksum doesn't match")
        names = sorted({name.split(".")[0] for name in arrays if "." in name}, key=lambda name: (len(name), name))
        parts = {name: Linear(arrays[f"{name}.weights"], arrays[f"{name}.bias"]) for name in names}
        return model_type(
            concept_names=about["concept_names"],
            layers=tuple(part for name, part in parts.items() if name.startswith("layer")),
            thresholds=arrays["thresholds"],
            head=parts.get("head"),
            class_names=about["class_names"],
            residual=parts.get("residual"),
            space=about["space"],
            scores_are_standardised=about["scores_are_standardised"],
            features=about.get("features"),
            extraction=about.get("extraction"),
            **{name: None if about.get(name) is None else pd.DataFrame(about[name]) for name in _TABLES},
            fitted=_records(about, arrays) if about["format_version"] > 1 else _records_of_format_1(about),
            has_unrecorded_fit=about.get("has_unrecorded_fit", False),
            predates_records=about["format_version"] == 1,
            repairs=_repairs(about),
            origin=str(path),
            parts=PartPooling(about["part_layer"], arrays["finders"]) if about.get("part_layer") else None,
        )


def _description(path: Path) -> dict[str, Any] | None:
    try:
        return json.loads((saved_metadata(path) or {})["cbm_audit"])
    except (ValueError, KeyError):
        return None


def _is_fit(path: Path) -> bool:
    about = _description(path)
    return about is not None and not _repairs(about)


def is_built(path: Path) -> bool:
    return _is_fit(path) and bool((_description(path) or {}).get("features"))


def _is_repair(path: Path) -> bool:
    return _description(path) is not None and not _is_fit(path)


# A fit and a repair never replace each other, since the one is often what the other started from.
FIT_OUTPUTS = Outputs({FILE_NAME: _is_fit, "evaluation.csv": starts_with("concept,verdict,n_truth")})
REPAIR_OUTPUTS = Outputs({FILE_NAME: _is_repair, "evaluation.csv": starts_with("concept,outcome,n_truth")})
