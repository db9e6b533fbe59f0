import shutil
from functools import partial
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from cbm_audit import InputError
from cbm_audit.vision.backbones.dinov3 import load_dinov3
from cbm_audit.vision.backbones.open_clip import load_open_clip
from cbm_audit.vision.backbones.timm import load_timm
from cbm_audit.vision.backbones.transformers import load_transformers
from cbm_audit.vision.labellers.grounding_dino import GroundingDino
from cbm_audit.vision.labellers.owlvit import OwlViT
from cbm_audit.vision.labellers.questions import QuestionAnswerer
from cbm_audit.vision.runtime import loading

pytestmark = pytest.mark.xdist_group("vision")


@pytest.mark.parametrize(
    ("model", "load", "part"),
    [
        ("timm_resnet", load_timm, "layer1"),
        ("transformers_clip", load_transformers, "visual_projection"),
        ("clip_vit", partial(load_open_clip, pretrained=None), "visual.proj"),
        ("owlvit", OwlViT, "class_head"),
        ("grounding_dino", partial(GroundingDino, concepts_per_prompt=None), "text_projection"),
        ("smolvlm", QuestionAnswerer, "connector"),
    ],
)
def test_missing_weights_are_an_error(tiny, tmp_path, model, load, part):
    folder = shutil.copytree(getattr(tiny, model), tmp_path / "model")
    file = next(folder.glob("*.safetensors"))
    kept = {name: tensor.clone() for name, tensor in load_file(file).items() if part not in name}
    save_file(kept, file, metadata={"format": "pt"})
    with pytest.raises(InputError, match=f"lacks .*{part}|loading state_dict"), loading(folder):
        load(str(folder))


def test_owlvit_refuses_another_kind_of_model(tiny):
    with pytest.raises(InputError, match="is a clip model"):
        OwlViT(tiny.transformers_clip)


def test_dinov3_reads_its_files_as_they_are_now_and_refuses_wrong_ones(tiny, tmp_path):
    files = tiny.dinov3_text_fake | {"backbone_weights": tmp_path / "backbone.pth"}
    for value in (1.0, 2.0):
        torch.save({"weight": torch.zeros(8, 3, 32, 32), "bias": torch.full((8,), value)}, tmp_path / "backbone.pth")
        assert load_dinov3(**files).forward(torch.zeros(1, 3, 32, 32)).unique().tolist() == [value]
    for wrong, other in (("weights", "backbone_weights"), ("backbone_weights", "weights")):
        with pytest.raises(InputError, match=f"{Path(files[other]).name} lacks"):
            load_dinov3(**files | {wrong: files[other]})


def test_dinov3_crops_224_pixels_of_256(tiny):
    framed = Image.new("RGB", (256, 256), "red")
    framed.paste("white", (16, 16, 240, 240))
    prepare = load_dinov3(**tiny.dinov3_text_fake).prepare
    assert prepare(framed).shape == (3, 224, 224)
    assert torch.equal(prepare(framed), prepare(Image.new("RGB", (256, 256), "white")))
