"""Networks give what their own libraries give. All have random weights."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import studies
from support.layouts import noise, own_images

from cbm_audit import InputError
from cbm_audit.vision.backbones.open_clip import OpenClip, load_open_clip
from cbm_audit.vision.backbones.transformers import Transformers, load_transformers
from cbm_audit.vision.encoders import Encoder, Network
from cbm_audit.vision.labellers.embeddings import EmbeddingLabeller, try_out
from cbm_audit.vision.labellers.grounding_dino import GroundingDino, GroundingDinoSettings
from cbm_audit.vision.precision import hold_in_bfloat16

pytestmark = pytest.mark.xdist_group("vision")
LAYERS = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
IMAGES = [Image.fromarray(noise(np.random.default_rng(0), 40)).resize(size) for size in ((40, 40), (90, 30))]


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("family", ["beit", "hiera"])
def test_a_pooler_that_is_a_norm_belongs_to_the_embedding(tmp_path, family):
    import transformers as t

    if family == "beit":
        model = t.BeitModel(t.BeitConfig(**LAYERS, image_size=32, patch_size=8))
    else:
        model = t.HieraModel(t.HieraConfig(embed_dim=4, image_size=[32, 32], depths=[1] * 4, num_heads=[1] * 4))
    name = saved(tmp_path, model, t.ViTImageProcessor(size={"height": 32, "width": 32}))
    backbone = Transformers(kind="transformers", model=name)
    encoder = Encoder(backbone.load(), "output", "mean")
    batch = torch.stack([encoder.network.prepare(image) for image in IMAGES])
    torch.testing.assert_close(encoder(batch), model.eval()(pixel_values=batch).pooler_output)
    assert encoder.space() != Encoder(load_transformers(name), "output", "mean").space()
    assert len(backbone.corrections()) == 2


def test_only_the_networks_that_changed_are_run_again():
    def corrections(section, **settings):
        return len(section(**settings).corrections())

    models = ["microsoft/beit-base-patch16-224", "google/siglip-base-patch16-224"]
    assert [corrections(Transformers, kind="transformers", model=model) for model in models] == [2, 1]
    precisions = ["auto", "float32"]
    assert [corrections(GroundingDinoSettings, kind="grounding_dino", precision=p) for p in precisions] == [2, 1]


def test_siglip2_naflex_sees_each_image_in_its_own_proportions(tmp_path):
    import transformers as t

    config = t.Siglip2Config(text_config=LAYERS | {"vocab_size": 50}, vision_config=LAYERS | {"num_patches": 16})
    model, processor = t.Siglip2Model(config).eval(), t.Siglip2ImageProcessor(max_num_patches=16)
    network = load_transformers(saved(tmp_path, model, processor))
    inputs = processor(images=IMAGES, return_tensors="pt")
    assert not inputs["pixel_attention_mask"].all()
    found = network.forward(torch.stack([network.prepare(image) for image in IMAGES]))
    torch.testing.assert_close(found, model.get_image_features(**inputs).pooler_output)


def test_clips_text_is_embedded_as_open_clip_does_with_its_padding(tiny):
    import open_clip

    network, texts = load_open_clip(str(tiny.clip_vit), None), ["red", "a long striped tail"]
    tokens, lengths = open_clip.get_tokenizer(f"local-dir:{tiny.clip_vit}")(texts), []
    network.text_module.token_embedding.register_forward_hook(lambda _, given, __: lengths.append(given[0].shape[1]))
    torch.testing.assert_close(network.embedded(texts), network.text_module.encode_text(tokens))
    assert lengths[0] < lengths[1]


def test_the_early_check_sends_an_image_through_a_similarity_labeller():
    layer = torch.nn.Linear(5, 2)
    network = Network(layer, lambda image: torch.ones(4), layer, lambda texts: torch.ones(len(texts), 2))
    with pytest.raises(InputError, match="'clip' can't be loaded"):
        try_out(EmbeddingLabeller(network, "cosine"), ["red"], "clip")


@pytest.fixture
def clip_file(tmp_path, monkeypatch):
    """A file of weights for an architecture that has two tags."""
    import open_clip

    vision = {"image_size": 32, "layers": 1, "width": 16, "head_width": 8, "patch_size": 16}
    config = {"embed_dim": 8, "vision_cfg": vision, "text_cfg": {"width": 8, "heads": 1, "layers": 1}}
    tags = {"quick": {"mean": (0.5,) * 3, "std": (0.25,) * 3, "quick_gelu": True}, "plain": {}}
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "tiny", config)
    monkeypatch.setitem(open_clip.pretrained._PRETRAINED, "tiny", tags)
    torch.save(open_clip.CLIP(**config).state_dict(), tmp_path / "clip.pt")
    return str(tmp_path / "clip.pt")


def test_a_file_of_open_clip_weights_is_run_as_its_tag_is(clip_file):
    with pytest.raises(InputError, match=r"Set `pretrained_tag` .*\(quick, plain\)"):
        load_open_clip("tiny", clip_file)
    for tag in ("quick", "default"):
        backbone = OpenClip(kind="open_clip", model="tiny", pretrained=clip_file, pretrained_tag=tag)
        network = backbone.load()
        is_quick = any(type(module).__name__ == "QuickGELU" for module in network.module.modules())
        white = network.prepare(Image.new("RGB", (50, 40), "white")).unique().tolist()
        assert is_quick == (white == [2.0]) == (tag == "quick")
    assert isinstance(backbone.pretrained, Path)


def test_open_clip_can_use_the_tokenizers_of_transformers(tiny):
    from open_clip.tokenizer import HFTokenizer

    assert HFTokenizer(tiny.transformers_clip, context_length=8)(["red", "blue"]).shape == (2, 8)


@pytest.mark.parametrize("named", ["'runs/best.pt'", "os.path.join('runs', 'best.pt')"])
def test_a_checkpoint_that_a_factory_loads_is_watched(here, named):
    def identities():
        plan = studies.plan_of(config)
        return [job.identity(plan.contents) for job in plan.jobs if job.rule == "check_backbone"]

    own_images(4)
    config = studies.own_study()
    (backbone,) = config["backbones"].values()
    Path(backbone["factory"].partition(":")[0] + ".py").write_text(f"def build():\n    return torch.load({named})\n")
    Path("runs").mkdir()
    Path("runs/best.pt").write_text("first")
    before = identities()
    assert identities() == before
    Path("runs/best.pt").write_text("retrained")
    assert identities() != before


@torch.inference_mode()
def test_grounding_dino_samples_at_float32_positions_in_bfloat16(tiny):
    labeller, seen = GroundingDino(tiny.grounding_dino, None), []
    for module in labeller.module.modules():
        if type(module).__name__ == "MultiScaleDeformableAttention":
            module.register_forward_pre_hook(lambda module, inputs: seen.append(inputs[4].dtype))
    hold_in_bfloat16(labeller.module)
    with torch.autocast("cpu", torch.bfloat16):
        labeller.scorer(["red"])([labeller.prepare(IMAGES[0])])
    assert set(seen) == {torch.float32}


@torch.inference_mode()
def test_grounding_dinos_backbone_sees_each_image_once_and_alone_on_a_cpu(tiny):
    labeller, batches = GroundingDino(tiny.grounding_dino, 1), []
    batch = [labeller.prepare(image) for image in (IMAGES[0], IMAGES[0].rotate(90))]
    expected = torch.cat([labeller.scorer([prompt])(batch) for prompt in ("red", "blue")], dim=1)
    swin = labeller.module.model.backbone.conv_encoder.model
    swin.register_forward_pre_hook(lambda module, inputs: batches.append(len(inputs[0])))
    torch.testing.assert_close(labeller.scorer(["red", "blue"])(batch), expected)
    assert batches == [1, 1]
    assert not torch.equal(*expected)
