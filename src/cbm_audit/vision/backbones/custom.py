"""A network that the user's own function builds."""

from __future__ import annotations

import ast
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from cbm_audit.core.errors import InputError
from cbm_audit.core.importing import imported
from cbm_audit.core.settings import LocalPath
from cbm_audit.vision.backbones.backbone import Code, Pretrained
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.encoders import Network
from cbm_audit.vision.runtime import loading
from cbm_audit.vision.weights import read_state

_CHECKPOINTS = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".tar", ".pkl", ".npz", ".h5", ".onnx")


class Custom(Pretrained):
    kind: Literal["custom"]
    factory: Annotated[str, Field(pattern=r"^[\w.]+:\w+$")]
    weights: LocalPath | None = None
    # Found, not given. As a setting, each counts by its content, so that a retrained one extracts again.
    checkpoints: SkipJsonSchema[dict[str, Path]] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _with_checkpoints(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not (file := _source_file(str(given.get("factory", "")))):
            return given
        return given | {"checkpoints": _named_checkpoints(file)}

    def load(self) -> Network:
        with loading(self.factory):
            return load_custom(self.factory, self.weights)

    def code(self) -> Code:
        return _source_file(self.factory)


def _source_file(factory: str) -> Path | None:
    file = Path(factory.partition(":")[0].replace(".", "/") + ".py")
    return file if file.is_file() else None


def _named_checkpoints(source: Path) -> dict[str, Path]:
    """The files and model folders that the code names, in one string or as a folder and a name."""
    try:
        nodes = ast.walk(ast.parse(source.read_bytes()))
    except (SyntaxError, ValueError):  # loading it will say so
        return {}
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    names = sorted(text for text in texts if text.strip("./"))
    folders = [Path(), source.parent]
    folders += [folder / name for folder in folders for name in names if _passes(Path.is_dir, folder / name)]
    places = [folder / name for folder in folders for name in names]
    return {str(place): place for place in places if _passes(_is_checkpoint, place)}


def _is_checkpoint(place: Path) -> bool:
    return place.is_file() if place.suffix in _CHECKPOINTS else (place / "config.json").is_file()


def _passes(test: Callable[[Path], bool], place: Path) -> bool:
    try:
        return test(place)
    except (OSError, ValueError):  # most strings are no path at all
        return False


def load_custom(factory: str, weights: Path | None) -> Network:
    """Build a network with the factory "module:function", which returns a torch module and its preprocessing."""
    made = imported("The backbone", factory)()
    if not (isinstance(made, tuple) and len(made) == 2 and isinstance(made[0], torch.nn.Module)):
        raise InputError(
            f"{factory} must return (model, preprocess), where preprocess turns a PIL image into a tensor."
        )
    module, prepare = made
    if weights is not None:
        module.load_state_dict(read_state(weights))
    return Network(module.eval(), prepare, module)
