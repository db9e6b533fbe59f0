"""The fast preprocessing against each model's own."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from support.layouts import noise
from torchvision import transforms as t
from torchvision.models import ResNet18_Weights

from cbm_audit.vision.backbones.dinov3 import imagenet_preprocessing
from cbm_audit.vision.feed import PixelValues, run_on_images, usual_steps
from cbm_audit.vision.runtime import Runner

pytestmark = pytest.mark.xdist_group("vision")
SIZES = [(20, 20), (50, 37), (37, 51), (300, 90), (64, 71), (45, 40)]
IMAGES = [Image.fromarray(noise(np.random.default_rng(0), 40)).resize(size) for size in SIZES]
SQUARE, NORMALIZE = {"height": 32, "width": 32}, t.Normalize((0.4, 0.5, 0.6), (0.2, 0.25, 0.3))


def of_timm():
    import timm

    return timm.data.create_transform(32, interpolation="bicubic", crop_pct=0.9)


def of_open_clip():
    import open_clip

    return open_clip.image_transform(32, is_train=False)


USUAL = {
    "timm": of_timm,
    "open_clip": of_open_clip,
    "dinov3": lambda: imagenet_preprocessing(37, 32),
    "preset": lambda: ResNet18_Weights.DEFAULT.transforms(crop_size=32, resize_size=35),
    "unnormalised": lambda: t.Compose([t.Resize((24, 32)), t.ToTensor()]),
    "siglip": lambda: PixelValues(transformers.SiglipImageProcessor(size=SQUARE)),
    "clip": lambda: PixelValues(transformers.CLIPImageProcessor(size={"shortest_edge": 35}, crop_size=SQUARE)),
    "owlvit": lambda: PixelValues(transformers.OwlViTImageProcessor(size=SQUARE)),
}
UNUSUAL = {
    "function": lambda: lambda image: t.ToTensor()(image.resize((32, 32))),
    "own step": lambda: t.Compose([t.Resize((32, 32)), t.ToTensor(), t.Lambda(lambda x: x.clamp(0.01, 1))]),
    "crop first": lambda: t.Compose([t.CenterCrop(20), t.Resize(32), t.ToTensor()]),
    "normalised twice": lambda: t.Compose([t.Resize((32, 32)), t.ToTensor(), NORMALIZE, NORMALIZE]),
    "nearest": lambda: t.Compose([t.Resize((32, 32), t.InterpolationMode.NEAREST), t.ToTensor()]),
    "pads, as its settings don't say": lambda: PixelValues(transformers.Owlv2ImageProcessor(size=SQUARE)),
    "crops, as its settings don't say": lambda: PixelValues(
        transformers.ConvNextImageProcessor(size={"shortest_edge": 32})
    ),
}


def fed_and_own(prepare):
    (fed,) = run_on_images(Runner(threads=2), None, torch.clone, prepare, IMAGES.__getitem__, [range(len(IMAGES))])
    return fed, torch.stack([prepare(image) for image in IMAGES]).numpy()


@pytest.mark.parametrize("name", USUAL)
def test_a_usual_preprocessing_is_matched_to_rounding(name):
    prepare = USUAL[name]()
    steps = usual_steps(prepare)
    assert steps.pixels(IMAGES[0]).dtype == torch.uint8
    fed, own = fed_and_own(prepare)
    grey_levels = 255 * np.abs(fed - own) * np.reshape(np.asarray(steps.std), (-1, 1, 1))
    assert grey_levels.mean(axis=(1, 2, 3)).max() < 0.5


@pytest.mark.parametrize("name", UNUSUAL)
def test_any_other_preprocessing_runs_as_it_is(name):
    prepare = UNUSUAL[name]()
    assert usual_steps(prepare) is None
    np.testing.assert_array_equal(*fed_and_own(prepare))
