"""Extraction, its cache, what a preprocessing keeps, and maps."""

import re
from collections import OrderedDict
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image, ImageOps

from cbm_audit import InputError
from cbm_audit.cli import images as commands
from cbm_audit.inputs.readers import as_activations
from cbm_audit.locality import passes
from cbm_audit.locality.extraction import extract
from cbm_audit.locality.folder import open_folder
from cbm_audit.locality.maps import Scorer, concept_maps, overlay
from cbm_audit.locality.readers import as_reader
from cbm_audit.solvers.linear import Linear
from cbm_audit.vision.backbones.naming import named_backbone
from cbm_audit.vision.views import measure_view

pytestmark = pytest.mark.xdist_group("vision")


def cropped(image):
    return torch.from_numpy(np.array(ImageOps.fit(image, (32, 32)))).permute(2, 0, 1) / 255


def network(pool=torch.nn.AdaptiveAvgPool2d):
    """Its three features are the colours, at 8 x 8 positions."""
    colours = torch.nn.Conv2d(3, 3, 4, 4, groups=3, bias=False)
    torch.nn.init.constant_(colours.weight, 1 / 16)
    layers = {"colours": colours, "pool": pool(1), "drop": torch.nn.Dropout(), "flat": torch.nn.Flatten()}
    return torch.nn.Sequential(OrderedDict(layers))


@pytest.fixture
def folder(here):
    (here / "images").mkdir()
    for number in range(5):
        Image.new("RGB", (48, 32), (50 * number, 0, 255)).save(f"images/{number}.png")
    return here / "images"


def test_extract_gives_activations_with_ids_and_leaves_the_module_as_it_was(folder):
    module = network()
    found = extract(folder, module, preprocess=cropped, out="out")
    assert found.ids == [f"{number}.png" for number in range(5)]
    np.testing.assert_allclose(found.values, [[50 * number / 255, 0, 1] for number in range(5)], atol=1e-6)
    assert module.drop.training
    stored = as_activations("out/activations.zarr")
    assert (stored.ids, stored.space) == (found.ids, found.space)
    assert extract(folder, (module, cropped), layer="colours", pooling="flatten").values.shape == (5, 192)


def test_a_store_is_resumed_and_reused_until_an_image_or_the_network_changes(folder, monkeypatch, capsys):
    monkeypatch.setattr(passes, "CHUNK_ROWS", 2)
    module, fail_at = network(), [200]

    def prepare(image):
        if image.size == (48, 32) and image.getpixel((0, 0))[0] in fail_at:
            raise KeyboardInterrupt
        return cropped(image)

    def chunks_computed():
        capsys.readouterr()
        extract(folder, (module, prepare), out="a.zarr")
        return sum(map(int, re.findall(r"(\d+) of 3 chunks", capsys.readouterr().out)))

    with pytest.raises(KeyboardInterrupt):
        chunks_computed()
    fail_at.clear()
    assert [chunks_computed(), chunks_computed()] == [1, 0]
    Image.new("RGB", (48, 32)).save(folder / "3.png")
    assert chunks_computed() == 3
    module.append(torch.nn.Tanh())  # the weights stay
    assert chunks_computed() == 3


def dimmed_if_large(image):
    return cropped(image) * (0.97 if min(image.size) > 150 else 1)


@pytest.fixture
def one_large(folder):
    """A folder of 40 images, of which only the 21st is larger than the images that a network is tried on."""
    for number in range(5, 40):
        Image.new("RGB", (48, 32), (number, 0, 255)).save(folder / f"{number}.png")
    Image.new("RGB", (300, 200), "white").save(sorted(folder.iterdir())[20])
    return folder


@pytest.mark.parametrize("is_finished", [True, False])
def test_a_store_is_made_again_after_a_change_that_only_large_images_show(one_large, monkeypatch, is_finished):
    monkeypatch.setattr(passes, "CHUNK_ROWS", 8)

    def interrupted(image):
        if not is_finished and image.getpixel((0, 0)) == (9, 0, 255):  # the last image
            raise KeyboardInterrupt
        return cropped(image)

    with nullcontext() if is_finished else pytest.raises(KeyboardInterrupt):
        extract(one_large, (network(), interrupted), out="a.zarr")
    again = extract(one_large, (network(), dimmed_if_large), out="a.zarr")
    np.testing.assert_allclose(again.values[20], 0.97, atol=1e-5)


def test_cached_passes_are_made_again_after_such_a_change(one_large):
    images = passes.Passes.of(open_folder(one_large))
    for prepare, level in ((cropped, 1), (dimmed_if_large, 0.97)):
        values = passes.run_passes(as_reader((network(), prepare), "model"), images, Path("cache"))
        np.testing.assert_allclose(values[20], level, atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_another_batch_size_reuses_a_store_and_reads_only_a_few_images(one_large, capsys, dtype):
    module = timm.create_model("resnet10t", num_classes=0).to(dtype)
    extract(one_large, (module, cropped), out="a.zarr")
    capsys.readouterr()
    seen = []
    extract(one_large, (module, lambda image: seen.append(image.size) or cropped(image)), out="a.zarr", batch_size=1)
    assert (capsys.readouterr().out, seen.count((48, 32))) == ("", 9)


def test_a_functions_store_is_never_reused(folder):
    for level in (1, 2):
        assert (extract(folder, lambda images, v=level: [[v]] * len(images), out="a.zarr").values == level).all()


def test_extract_replaces_nothing_of_the_users_and_names_bad_images(folder):
    (folder.parent / "mine.zarr").mkdir()
    with pytest.raises(InputError, match="mine.zarr: exists, and is no store"):
        extract(folder, (network(), cropped), out="mine.zarr")
    (folder / "2.png").write_bytes((folder / "2.png").read_bytes()[:60])
    with pytest.raises(InputError, match="2.png: can't be read"):
        extract(folder, lambda images: pytest.fail("ran before the check"))


def test_a_preprocessing_with_random_flips_gets_a_warning(folder, recwarn):
    extract(folder, network(), preprocess=cropped)
    assert not recwarn
    flips = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="without random crops or flips"):
        extract(folder, network(), preprocess=lambda image: cropped(image).flip(2 if flips.random() < 0.5 else ()))


def test_the_command_takes_a_factory(folder, capsys):
    factory = (
        "import numpy, torch\nbuild = lambda: (torch.nn.Flatten(), lambda i: torch.tensor(numpy.array(i)[0] / 255))"
    )
    (folder.parent / "first_row.py").write_text(factory)
    commands.extract(folder, folder.parent / "a.zarr", "first_row:build")
    assert "144 features of 5 images" in capsys.readouterr().out
    assert as_activations("a.zarr").values[:][1, 0] == pytest.approx(50 / 255)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("resnet18.a1_in1k", {"kind": "timm"}),
        ("timm/resnet18.a1_in1k", {"kind": "timm"}),
        ("google/siglip-base-patch16-224", {"kind": "transformers"}),
        ("open_clip:ViT-B-32/openai", {"kind": "open_clip", "model": "ViT-B-32", "pretrained": "openai"}),
        ("my.nets:build", {"kind": "custom", "factory": "my.nets:build"}),
    ],
)
def test_a_backbones_name_says_its_kind(name, settings):
    assert named_backbone(name).model_dump(include=set(settings)) == settings


@pytest.mark.parametrize(
    ("change", "box"),
    [
        (lambda image: image.resize((32, 32)), (0, 0, 300, 200)),
        (lambda image: ImageOps.fit(image, (32, 32)), (50, 0, 250, 200)),
        (lambda image: image.crop((30, 20, 130, 90)), (30, 20, 130, 90)),
        (lambda image: ImageOps.pad(image, (60, 60), color="grey"), (0, -50, 300, 250)),
        (lambda image: image.rotate(90), None),
        (ImageOps.mirror, None),
    ],
)
def test_the_view_of_a_preprocessing_is_measured(change, box):
    view = measure_view(lambda image: np.moveaxis(np.array(change(image)), 2, 0) / 60 - 2, (300, 200))
    assert view == (box and pytest.approx(box, abs=1.5))


@pytest.mark.parametrize(("pool", "method"), [("AdaptiveAvgPool2d", "exact"), ("AdaptiveMaxPool2d", "occlusion")])
def test_a_map_is_drawn_on_the_spot_whatever_the_crop_and_rotation(here, pool, method):
    (here / "images").mkdir()
    shown, exif = Image.new("RGB", (160, 80), (100, 100, 100)), Image.Exif()
    shown.paste((255, 100, 100), (100, 20, 110, 30))
    exif[0x0112] = 6
    shown.rotate(90, expand=True).save("images/a.png", exif=exif)
    images, redness = open_folder("images"), Linear(np.array([[1.0, -1, 0]]), np.zeros(1))
    reader = as_reader((network(getattr(torch.nn, pool)), cropped), "backbone")
    maps = concept_maps(Scorer(reader, redness, redness), images)
    assert maps.method == method
    if method == "exact":
        score = redness(extract("images", (network(), cropped)).values)
        np.testing.assert_allclose(maps.values.mean(axis=(1, 2)), score, atol=1e-6)
    drawn = np.array(overlay(images.load(0), maps.values[0, ..., 0] / maps.values.max(), maps.boxes[0], 160), dtype=int)
    y, x = np.unravel_index((drawn[..., 0] - drawn[..., 2]).argmax(), drawn.shape[:2])
    assert 100 <= x < 110 and 20 <= y < 30


@pytest.mark.parametrize(("global_pool", "layer"), [("", None), ("avg", None), ("token", "blocks.0")])
def test_a_mean_pooled_transformer_gets_exact_maps(folder, global_pool, layer):
    shape = {"img_size": 32, "patch_size": 8, "embed_dim": 8, "depth": 2, "num_heads": 1, "num_classes": 0}
    network = timm.models.VisionTransformer(**shape, global_pool=global_pool, fc_norm=False, reg_tokens=2)
    reader, images = as_reader(network, "backbone", preprocess=cropped, layer=layer), open_folder("images")
    concept = Linear(np.random.default_rng(0).normal(size=(1, 8)), np.ones(1))
    maps = concept_maps(Scorer(reader, concept, concept), images)
    assert (maps.method, maps.values.shape) == ("exact", (5, 4, 4, 1))
    scores = concept(extract("images", (network, cropped), layer=layer or "output").values)
    np.testing.assert_allclose(maps.values.mean(axis=(1, 2)), scores, atol=1e-4)


def test_a_transformers_parts_are_pooled_from_its_last_tokens():
    network = timm.models.VisionTransformer(img_size=28, patch_size=2, embed_dim=8, depth=1, num_heads=1, num_classes=0)
    reader = as_reader(network, "backbone", preprocess=lambda image: torch.zeros(3, 28, 28))
    assert reader.layer_for_parts(Image.new("RGB", (28, 28))) == "norm"
