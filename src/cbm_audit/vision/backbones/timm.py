"""Any model of timm."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from cbm_audit.core.settings import ModelName
from cbm_audit.vision.backbones.backbone import Pretrained
from cbm_audit.vision.encoders import Network
from cbm_audit.vision.runtime import loading
from cbm_audit.vision.weights import noting_missing, refuse_missing


class Timm(Pretrained):
    kind: Literal["timm"]
    model: ModelName

    def load(self) -> Network:
        with loading(self.model):
            return load_timm(str(self.model))


def load_timm(name: str) -> Network:
    import timm

    source = (
        f"local-dir:{name}" if Path(name).is_dir() else f"hf-hub:{name}" if "/" in name and ":" not in name else name
    )
    with noting_missing() as missing:  # to drop the classifier, timm loads without asking for every weight
        module = timm.create_model(source, pretrained=True, num_classes=0).eval()
    refuse_missing(name, module, missing)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    return Network(module, prepare, module)
