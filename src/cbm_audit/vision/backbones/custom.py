"""A network that the user's own function builds."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from cbm_audit.core.errors import InputError
from cbm_audit.core.settings import LocalPath
from cbm_audit.vision.backbones.backbone import Code, Pretrained
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.encoders import Network
from cbm_audit.vision.runtime import loading
from cbm_audit.vision.weights import read_state


class Custom(Pretrained):
    kind: Literal["custom"]
    factory: Annotated[str, Field(pattern=r"^[\w.]+:\w+$")]
    weights: LocalPath | None = None

    def load(self) -> Network:
        with loading(self.factory):
            return load_custom(self.factory, self.weights)

    def code(self) -> Code:
        file = Path(self.factory.partition(":")[0].replace(".", "/") + ".py")
        return file if file.is_file() else None


def load_custom(factory: str, weights: Path | None) -> Network:
    """`factory` is "module:function". The function returns a torch module and its preprocessing."""
    sys.path.insert(0, str(Path.cwd()))
    module_name, _, function = factory.partition(":")
    made = getattr(importlib.import_module(module_name), function)()
    if not (isinstance(made, tuple) and len(made) == 2 and isinstance(made[0], torch.nn.Module)):
        raise InputError(
            f"{factory} must return (model, preprocess), where preprocess turns a PIL image into a tensor."
        )
    module, prepare = made
    if weights is not None:
        module.load_state_dict(read_state(weights))
    return Network(module.eval(), prepare, module)
