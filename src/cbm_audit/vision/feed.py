"""Images on their way to a network. The usual preprocessing is done in 8 bits, and normalised on the device."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from cbm_audit.vision import openvino
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.precision import hold_in_bfloat16
from cbm_audit.vision.runtime import Runner, colourful_image, probe_image

Prepare = Callable[[Image.Image], Any]

_TO_TENSOR = ("ToTensor", "MaybeToTensor")
_TO_RGB = ("MaybeConvertMode", "_convert_to_rgb", "_convert_image_to_rgb")  # as every image here is already
_FILTERS = {Image.Resampling.BILINEAR: "bilinear", Image.Resampling.BICUBIC: "bicubic"}
_TRIAL_SIZES = ((97, 131), (501, 377), (260, 250))
_ROUNDING = 0.5  # the mean difference, in grey levels, that rounding can explain


@dataclass(frozen=True)
class PixelValues:
    """An image processor of transformers, as a function from an image to a tensor."""

    processor: Any

    def __call__(self, image: Image.Image) -> torch.Tensor:
        return self.processor(images=image, return_tensors="pt")["pixel_values"][0]


@dataclass(frozen=True)
class UsualSteps:
    """Resize, crop the centre, and give (x / 255 - mean) / std."""

    size: list[int]  # the shorter side, or the height and width
    interpolation: str
    crop: tuple[int, int] | None
    mean: Any
    std: Any
    rounding: Callable[[float], int] = round  # of the crop's offset. The libraries differ.

    def pixels(self, image: Image.Image) -> torch.Tensor:
        """Resize and crop to (3, height, width) in uint8, which torchvision does several times as fast as Pillow."""
        from torchvision.transforms.v2 import InterpolationMode, functional

        # Pillow keeps four bytes a pixel, and torch resizes four. Packing them into three in between is wasted work.
        padded = torch.frombuffer(bytearray(image.tobytes("raw", "RGBX")), dtype=torch.uint8)
        channels_first = padded.view(image.height, image.width, 4).permute(2, 0, 1)
        pixels = functional.resize(channels_first, self.size, InterpolationMode(self.interpolation))[:3]
        if self.crop is None:
            return pixels.contiguous()
        top, left = (self.rounding((side - kept) / 2) for side, kept in zip(pixels.shape[1:], self.crop, strict=True))
        return functional.crop(pixels, top, left, *self.crop).contiguous()

    def normalised(self, pixels: torch.Tensor) -> torch.Tensor:
        mean, std = (255 * _by_channel(values, pixels.device) for values in (self.mean, self.std))
        return pixels.float().sub_(mean).div_(std)

    def agree_with(self, prepare: Prepare) -> bool:
        for size in _TRIAL_SIZES:
            image = colourful_image().resize(size, Image.Resampling.NEAREST)
            own, ours = prepare(image), self.normalised(self.pixels(image))
            if (own.shape, own.dtype) != (ours.shape, ours.dtype):
                return False
            if not (255 * (own - ours) * _by_channel(self.std, own.device)).abs().mean() < _ROUNDING:
                return False
        return True


def _by_channel(values: Any, device: torch.device) -> torch.Tensor:
    return torch.as_tensor(values, dtype=torch.float32, device=device).reshape(-1, 1, 1)


def _sides(size: Any) -> list[int]:
    return [int(side) for side in np.atleast_1d(size)]


def _of_torchvision(transforms: list[Any]) -> UsualSteps | None:
    names = [getattr(step, "__name__", type(step).__name__) for step in transforms]
    order = ["ToTensor" if name in _TO_TENSOR else name for name in names if name not in _TO_RGB]
    steps = dict(zip(names, transforms, strict=True))
    if order != [name for name in ("Resize", "CenterCrop", "ToTensor", "Normalize") if name in order]:
        return None
    if "Resize" not in order or "ToTensor" not in order or steps["Resize"].max_size:
        return None
    resize, crop, normalize = steps["Resize"], steps.get("CenterCrop"), steps.get("Normalize")
    mean, std = (normalize.mean, normalize.std) if normalize else (0.0, 1.0)
    return UsualSteps(_sides(resize.size), resize.interpolation.value, crop and tuple(crop.size), mean, std)


def _of_preset(preset: Any) -> UsualSteps:
    """What torchvision's `weights.transforms()` gives."""
    crop = preset.crop_size[0], preset.crop_size[-1]
    return UsualSteps(_sides(preset.resize_size), preset.interpolation.value, crop, preset.mean, preset.std)


def _of_transformers(processor: Any) -> UsualSteps | None:
    settings = processor.to_dict()
    size, crop = settings.get("size") or {}, settings.get("crop_size") if settings.get("do_center_crop") else None
    if not settings.get("do_normalize") or set(size) not in ({"shortest_edge"}, {"height", "width"}):
        return None
    return UsualSteps(
        [size[key] for key in sorted(size)],
        _FILTERS.get(settings.get("resample"), ""),
        (crop["height"], crop["width"]) if crop else None,
        processor.image_mean,
        processor.image_std,
        math.floor,
    )


def usual_steps(prepare: Prepare) -> UsualSteps | None:
    """The fast form of a preprocessing, if it has one that gives the same tensors on test images."""
    steps = None
    if isinstance(prepare, PixelValues):
        steps = _of_transformers(prepare.processor)
    elif type(prepare).__name__ == "Compose" and type(prepare).__module__.startswith("torchvision"):
        steps = _of_torchvision(prepare.transforms)  # type: ignore[attr-defined]
    elif type(prepare).__name__ == "ImageClassification":
        steps = _of_preset(prepare)
    return steps if steps and steps.interpolation in _FILTERS.values() and steps.agree_with(prepare) else None


def _trial_batches(prepare: Prepare) -> list[torch.Tensor]:
    """Return two for OpenVINO to trace, or none if images go with a text or keep their own size."""
    first, second = (prepare(image) for image in (probe_image(), colourful_image()))
    return [first[None], second[None]] if isinstance(first, torch.Tensor) and first.shape == second.shape else []


def run_on_images(
    runner: Runner,
    module: torch.nn.Module,
    forward: Callable[[Any], torch.Tensor],
    prepare: Prepare,
    load: Callable[[int], Image.Image],
    chunks: Iterable[Iterable[int]],
) -> Iterator[np.ndarray]:
    """Yield `forward` of the prepared images of each chunk of rows. `load` is called from several threads."""
    if runner.uses_openvino and (batches := _trial_batches(prepare)):
        print("Compiling it with OpenVINO.", flush=True)
        forward = openvino.compiled(module, forward, batches, runner.threads, runner.precision)
        runner = replace(runner, thread_safe=True)
    elif runner.rounds_weights:
        hold_in_bfloat16(module)
    if (steps := usual_steps(prepare)) is None:
        return runner.run(forward, lambda row: prepare(load(row)), chunks)
    return runner.run(lambda batch: forward(steps.normalised(batch)), lambda row: steps.pixels(load(row)), chunks)
