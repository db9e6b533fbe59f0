"""Loading weights so that no part of a network is left random."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from cbm_audit.core.errors import InputError
from cbm_audit.vision.deferred import torch


def refuse_missing(source: object, module: torch.nn.Module, missing: Collection[str]) -> None:
    if missing:
        raise InputError(
            f"{source} lacks {len(missing)} of the weights of {type(module).__name__}, such as {min(missing)!r}, "
            "and they would be random. Check that it is a whole checkpoint of a model of this kind."
        )


def from_pretrained(model_class: Any, name: str) -> Any:
    """A model of transformers, which by itself only warns of missing weights."""
    module, found = model_class.from_pretrained(name, dtype=torch.float32, output_loading_info=True)
    missing = set(found["missing_keys"])
    # A classifier's checkpoint has no weights for ViT's dense pooler, which we never read.
    if pooler := {key for key in missing if key.startswith("pooler.")}:
        module.pooler = None
    refuse_missing(name, module, missing - pooler)
    return module.eval()
