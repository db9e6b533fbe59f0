"""runtime.engine: openvino, on random-weight models."""

import json
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from support.layouts import noise

from cbm_audit import InputError
from cbm_audit.storage.store import open_store
from cbm_audit.study.stages.arguments import Runtime, StoreTarget
from cbm_audit.study.stages.labellers import check_labeller, label
from cbm_audit.vision import openvino
from cbm_audit.vision.feed import run_on_images
from cbm_audit.vision.labellers.embeddings import TransformersSettings
from cbm_audit.vision.labellers.owlvit import OwlViTSettings
from cbm_audit.vision.runtime import Runner

pytestmark = pytest.mark.xdist_group("vision")


@pytest.mark.parametrize("kind", ["transformers", "owlvit"])
def test_a_labeller_gives_the_scores_that_torch_gives(tiny, tmp_path, capsys, kind):
    if kind == "owlvit":
        settings = OwlViTSettings(kind=kind, model=tiny.owlvit)
    else:
        settings = TransformersSettings(kind=kind, model=tiny.transformers_siglip)
    concepts, weights, images = (tmp_path / name for name in ("concepts.json", "model.weights", "images.zarr"))
    concepts.write_text(json.dumps(["red", "blue"]))
    pixels = np.stack([noise(np.random.default_rng(seed), 40) for seed in range(5)])
    StoreTarget(images, "a", {}, None).fill_with(list("abcde"), 5, pixels)
    check_labeller(settings, concepts, weights)
    for engine in ("torch", "openvino"):
        store = StoreTarget(tmp_path / f"{engine}.zarr", "a", {}, None)
        label(settings, None, Runtime(engine=engine), concepts, weights, store, 2, images)
        assert ("OpenVINO" in capsys.readouterr().out) == (engine == "openvino")
    theirs, ours = (open_store(tmp_path / f"{engine}.zarr").read() for engine in ("torch", "openvino"))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert sys.modules["openvino_telemetry"] is None


def test_a_network_that_takes_images_of_any_size_stays_with_torch():
    def prepare(image):
        return torch.tensor(np.array(image), dtype=torch.float32)

    pool, image = torch.nn.AdaptiveAvgPool3d(1), Image.new("RGB", (40, 30), (3, 6, 9))
    (means,) = run_on_images(Runner(engine="openvino"), pool, pool, prepare, lambda row: image, [[0]])
    assert means.item() == pytest.approx(6)


def test_a_network_that_branches_on_its_input_is_refused():
    layer = torch.nn.Linear(3, 2)

    def forward(batch):
        return layer(batch) if batch.sum() > 0 else -layer(batch)

    with pytest.raises(InputError, match="doesn't give this network's own output"):
        openvino.compiled(layer, forward, [torch.ones(1, 3), -torch.ones(1, 3)], 1)


def test_bfloat16_is_close_to_float32():
    torch.manual_seed(0)
    layer, examples = torch.nn.Linear(64, 32), list(torch.randn(2, 1, 64))
    found, expected = openvino.compiled(layer, layer, examples, 1, "bfloat16")(examples[0]), layer(examples[0]).detach()
    assert (found - expected).norm() < 0.02 * expected.norm()


def test_a_missing_openvino_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    with pytest.raises(InputError, match="pip install openvino"):
        openvino.compiled(torch.nn.Identity(), torch.clone, [torch.ones(1, 3)], 1)
