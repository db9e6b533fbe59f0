import threading
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from cbm_audit import InputError
from cbm_audit.vision.backbones.convnet import as_input, build_convnet
from cbm_audit.vision.backbones.custom import load_custom
from cbm_audit.vision.backbones.timm import load_timm
from cbm_audit.vision.backbones.transformers import load_transformers
from cbm_audit.vision.encoders import Encoder, Network, pool
from cbm_audit.vision.runtime import Runner, claim_device, claim_one, probe_image

pytestmark = pytest.mark.xdist_group("vision")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@torch.inference_mode()
def test_timm_layers_match_the_models_own_features(tiny):
    network = load_timm(tiny.timm_resnet)
    batch = torch.stack([network.prepare(probe_image())] * 2)
    features = network.module.forward_features(batch)
    assert batch.shape[1:] == (3, 32, 32)
    torch.testing.assert_close(Encoder(network, "layer4", "max")(batch), features.amax((2, 3)))
    torch.testing.assert_close(Encoder(network, "output", "mean")(batch), features.mean((2, 3)))


@torch.inference_mode()
def test_transformers_output_is_its_pooled_token(tiny):
    network = load_transformers(tiny.dinov3_vit)
    batch = network.prepare(probe_image())[None]
    expected = network.module(pixel_values=batch).pooler_output
    torch.testing.assert_close(Encoder(network, "output", "mean")(batch), expected)
    torch.testing.assert_close(Encoder(network, "norm", "cls")(batch), expected)


def test_a_wrong_layer_lists_the_right_ones(tiny):
    with pytest.raises(InputError, match="no layer 'layer_4'. Did you mean 'layer4'.*'layer1'"):
        Encoder(load_timm(tiny.timm_resnet), "layer_4", "mean")


@torch.inference_mode()
@pytest.mark.parametrize(("size", "channels"), [((32, 32), 8), ((32, 32), 12), ((32, 64), 8), ((32, 64), 16)])
def test_pooling_knows_where_the_channels_are(size, channels):
    from timm.models.swin_transformer import SwinTransformer

    torch.manual_seed(0)
    swin = SwinTransformer(size, embed_dim=channels, depths=(1,), num_heads=(1,), window_size=4).eval()
    network, batch = Network(swin, None, swin), torch.rand(2, 3, *size)
    first, last = swin.patch_embed.proj(batch), swin.layers(swin.patch_embed(batch))
    torch.testing.assert_close(Encoder(network, "patch_embed.proj", "mean")(batch), first.mean((2, 3)))
    torch.testing.assert_close(Encoder(network, "layers.0", "mean")(batch), last.mean((1, 2)))
    assert Encoder(network, "layers.0", "mean")._was_pooled_wrongly(batch) == ((size, channels) != ((32, 32), 12))
    with pytest.raises(InputError, match="needs a layer of tokens"):
        Encoder(network, "layers.0", "cls")(batch)


def test_a_vit_classifier_has_the_same_feature_space_every_time(tiny):
    assert len({Encoder(load_transformers(tiny.vit_classifier), "output", "mean").space() for _ in range(2)}) == 1


@torch.inference_mode()
def test_vit_mae_sees_every_patch_in_order(tiny):
    from transformers import ViTMAEModel

    network = load_transformers(tiny.vit_mae)
    batch = network.prepare(probe_image())[None]
    expected = ViTMAEModel.from_pretrained(tiny.vit_mae, mask_ratio=0.0)(batch, noise=torch.arange(16.0)[None])
    torch.testing.assert_close(network.forward(batch), expected.last_hidden_state)


def test_only_pinned_memory_is_copied_without_blocking(monkeypatch):
    copies = []
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device, non_blocking=False: copies.append(non_blocking))
    for device in ("mps", "cuda"):
        Runner(torch.device(device))._on_device([torch.zeros(1)])
    assert copies == [False, True]


def test_the_claimed_card_becomes_the_current_one(monkeypatch, tmp_path):
    current, cards = [], [SimpleNamespace(uuid=f"{tmp_path.name}-{number}") for number in range(2)]
    fakes = {"is_available": lambda: True, "device_count": cards.__len__, "get_device_properties": cards.__getitem__}
    for name, fake in (fakes | {"device": lambda card: nullcontext(current.append(card))}).items():
        monkeypatch.setattr(torch.cuda, name, fake)
    with claim_device("auto"), claim_device("auto") as second:
        assert (current, second.index) == ([0, 1], 1)


def test_the_feature_space_follows_weights_layer_and_pooling(tiny):
    network = load_timm(tiny.timm_resnet)
    spaces = [
        Encoder(network, *choice).space() for choice in (("layer3", "mean"), ("layer4", "mean"), ("layer4", "max"))
    ]
    assert Encoder(load_timm(tiny.timm_resnet), "layer3", "mean").space() == spaces[0]
    network.module.layer1[0].conv1.weight.data += 1
    assert len({*spaces, Encoder(network, "layer3", "mean").space()}) == 4


def test_a_custom_backbone_loads_its_weights_but_no_pickled_code(here):
    (here / "linear_net.py").write_text("import torch\ndef build():\n    return torch.nn.Linear(2, 1), None\n")
    torch.save({"state_dict": {"weight": torch.ones(1, 2), "bias": torch.ones(1)}}, "weights.pt")
    assert load_custom("linear_net:build", here / "weights.pt").forward(torch.ones(2)).item() == 3
    torch.save(torch.nn.Linear(2, 1), "whole.pt")
    with pytest.raises(Exception, match="Weights only load failed"):
        load_custom("linear_net:build", here / "whole.pt")


@pytest.mark.parametrize("on_cpu", [False, True])
def test_batches_are_halved_when_memory_runs_out(on_cpu):
    def forward(batch):
        if len(batch) > 3 and on_cpu:
            torch.empty(2**60, dtype=torch.uint8)
        if len(batch) > 3:
            raise torch.OutOfMemoryError("CUDA out of memory (simulated)")
        return batch * 2

    runner = Runner(batch_size=10)
    found = np.concatenate(
        list(runner.run(forward, lambda row: torch.tensor([float(row)]), [range(10), range(10, 13)]))
    )
    assert found.ravel().tolist() == list(range(0, 26, 2))
    assert runner.batch_size == 2


def test_an_image_a_core_gives_what_batches_give():
    network, rows = torch.nn.Linear(3, 2), torch.randn(13, 3)
    runner = Runner(threads=2, thread_safe=True)
    found = list(runner.run(network, rows.__getitem__, [range(10), range(10, 13)]))
    assert [len(chunk) for chunk in found] == [10, 3]
    np.testing.assert_allclose(np.concatenate(found), network(rows).detach(), atol=1e-6)


def test_overflow_is_an_error_and_not_a_stored_nan():
    with pytest.raises(InputError, match="NaN or infinity"):
        list(Runner().run(lambda batch: batch / 0, lambda row: torch.zeros(1), [range(2)]))


def test_two_jobs_never_hold_one_card(tmp_path):
    cards, third = [f"{tmp_path.name}-{number}" for number in range(2)], []

    def wait_for_one():
        with claim_one(cards) as card:
            third.append(card)

    with claim_one(cards) as first:
        with claim_one(cards) as second:
            waiting = threading.Thread(target=wait_for_one)
            waiting.start()
            waiting.join(0.3)
            assert (first, second, third) == (0, 1, [])
        waiting.join()
    assert third == [1]


@pytest.mark.parametrize(
    ("device", "precision", "tolerance"),
    [
        ("cpu", "bfloat16", 0.03),
        *(
            pytest.param("cuda", *case, marks=needs_gpu)
            for case in (("float32", 1e-4), ("float16", 0.005), ("bfloat16", 0.03))
        ),
    ],
)
def test_devices_and_precisions_agree_with_the_cpu(device, precision, tolerance):
    torch.manual_seed(0)
    network = build_convnet(5).eval()[:3]
    pixels = np.random.default_rng(0).integers(0, 256, (12, 64, 64, 3), dtype=np.uint8)
    expected = network(as_input(pixels)).mean((2, 3)).detach().numpy()
    with claim_device(device) as claimed:
        network.to(claimed)
        run = Runner(claimed, precision, batch_size=4, threads=1).run
        found = np.concatenate(
            list(
                run(
                    lambda b: pool(network(b), "mean"),
                    lambda row: as_input(pixels[row]),
                    [range(6), range(6, 12)],
                )
            )
        )
    assert np.abs(found - expected).max() <= tolerance * np.abs(expected).max()
    assert precision == "float32" or not np.array_equal(found, expected)


@needs_gpu
@pytest.mark.parametrize("kind", ["owlvit", "grounding_dino", "smolvlm"])
def test_labellers_on_the_gpu_agree_with_the_cpu(tiny, kind):
    from cbm_audit.vision.labellers import grounding_dino, owlvit, questions

    makers = {
        "owlvit": owlvit.OwlViT,
        "smolvlm": questions.QuestionAnswerer,
        "grounding_dino": lambda name: grounding_dino.GroundingDino(name, None),
    }
    labeller, found = makers[kind](getattr(tiny, kind)), []
    for wanted in ("cpu", "cuda"):
        with claim_device(wanted) as device, torch.inference_mode():
            labeller.module.to(device)
            score = labeller.scorer(["red", "blue"])
            found += Runner(device).run(
                lambda b, score=score: score(labeller.embed(b)), lambda row: labeller.prepare(probe_image()), [range(2)]
            )
    np.testing.assert_allclose(found[1], found[0], atol=1e-3)
