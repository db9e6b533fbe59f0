"""A backbone from one word, as the command line and the library take it, or from a study's settings for it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from cbm_audit.core.errors import InputError, reading
from cbm_audit.vision.backbones.backbone import Pretrained
from cbm_audit.vision.backbones.kinds import AnyBackbone


def _settings_of(name: str) -> dict[str, str]:
    prefix, _, rest = name.partition(":")
    if Path(name).is_dir():
        return {"kind": _kind_of_folder(Path(name)), "model": name}
    if prefix == "open_clip" and rest.count("/") == 1 and ":" not in rest:
        model, _, pretrained = rest.partition("/")
        return {"kind": prefix, "model": model, "pretrained": pretrained}
    if prefix in ("timm", "transformers", "open_clip") and rest:
        return {"kind": prefix, "model": rest}
    if rest and prefix != "hf-hub":
        return {"kind": "custom", "factory": name}
    is_timm = "/" not in name or name.startswith(("timm/", "hf-hub:"))
    return {"kind": "timm" if is_timm else "transformers", "model": name}


def _kind_of_folder(folder: Path) -> str:
    if (folder / "open_clip_config.json").is_file():
        return "open_clip"
    with reading(folder / "config.json", "a model's config"):
        return "transformers" if "model_type" in json.loads((folder / "config.json").read_bytes()) else "timm"


def named_backbone(given: str | Path | Mapping[str, Any]) -> Pretrained:
    """Return the backbone that a name or a study's settings describe. docs/where.md lists the forms of a name."""
    settings = dict(given) if isinstance(given, Mapping) else _settings_of(str(given))
    try:
        backbone: Any = TypeAdapter(AnyBackbone).validate_python(settings, context={"folders": [Path()]})
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            f"backbone: {given!r} can't be used ({'.'.join(map(str, fault['loc']))}: {fault['msg']}). Give a name such "
            "as resnet18.a1_in1k or google/siglip-base-patch16-224, or module:function."
        ) from None
    if not isinstance(backbone, Pretrained):
        raise InputError("backbone: a convnet is trained within a study. Give a pretrained one, or module:function.")
    return backbone
