"""Loading weights so that no part of a network is left random."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cbm_audit.core.errors import InputError
from cbm_audit.vision.deferred import torch


def refuse_missing(source: object, module: torch.nn.Module, missing: Collection[str]) -> None:
    if missing:
        raise InputError(
            f"{source} lacks {len(missing)} of the weights of {type(module).__name__}, such as {min(missing)!r}, "
            "and they would be random. Check that it is a whole checkpoint of a model of this kind."
        )


@contextmanager
def noting_missing() -> Iterator[set[str]]:
    """Collects the weights that were missing when the networks built within the block were loaded."""
    missing: set[str] = set()

    def watch(parent: torch.nn.Module, name: str, child: torch.nn.Module) -> None:
        parent.register_load_state_dict_post_hook(lambda module, keys: missing.update(keys.missing_keys))

    with torch.nn.modules.module.register_module_module_registration_hook(watch):
        yield missing


def read_state(path: Path) -> Any:
    from safetensors.torch import load_file

    state = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    return state.get("state_dict", state)


def from_pretrained(model_class: Any, name: str) -> Any:
    """Load a model of transformers and refuse missing weights, of which the library only warns."""
    module, found = model_class.from_pretrained(name, dtype=torch.float32, output_loading_info=True)
    missing = set(found["missing_keys"])
    # A classifier's checkpoint has no weights for ViT's dense pooler, which we never read.
    if pooler := {key for key in missing if key.startswith("pooler.")}:
        module.pooler = None
    refuse_missing(name, module, missing - pooler)
    return module.eval()
