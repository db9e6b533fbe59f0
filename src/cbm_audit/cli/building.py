"""The command that builds a model of faithful concepts."""

from pathlib import Path
from typing import Annotated, Any

import typer

import cbm_audit
from cbm_audit.cli import images as from_images
from cbm_audit.cli import options
from cbm_audit.core.errors import InputError

_BACKBONE = "One to choose from, in the place of DINOv2-small and ResNet-18. Repeatable."
_FEATURES = typer.Option(metavar="[NAME=]PATH", help="Activations to choose from, in the place of images. Repeatable.")


@options.with_groups
def build(
    *,
    out: options.Out,
    images: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder of images.")] = None,
    activations: Annotated[list[str] | None, _FEATURES] = None,
    truth: options.Truth,
    rows: options.Rows,
    surrogate: options.Surrogate = None,
    backbone: Annotated[list[str] | None, options.name_option(_BACKBONE)] = None,
    keep: Annotated[str, typer.Option(metavar="WHICH", help="The concepts to keep: faithful or all.")] = "faithful",
    regions: from_images.Regions = None,
    region_of: from_images.RegionOf = None,
    region_options: from_images.RegionOptions,
    cache: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For features; by default the user's cache.")
    ] = None,
    device: from_images.Device = "auto",
    reading: options.Reading,
    seed: options.Seed = 0,
) -> None:
    """Build a model that reads only faithful concepts.

    Give --images and --truth. Writes model.safetensors, evaluation.csv, options.csv, and the price in class accuracy as
    price.csv, .png and .pdf.
    """
    from cbm_audit.building import outputs
    from cbm_audit.building.run import NothingPassed

    if (images is None) == (not activations):
        raise InputError("Give either --images or --activations.")
    if images and not images.is_dir():
        raise InputError(f"{images}: is not a folder. Give the folder that holds the images.")
    features = images or dict(map(options.named, activations or ()))
    outputs.OUTPUTS.check(out, truth, rows, surrogate, regions)
    given: dict[str, Any] = rows | reading | region_options | {"truth": truth, "surrogate": surrogate, "keep": keep}
    given |= {
        "backbones": backbone or None,
        "regions": regions,
        "region_of": region_of,
        "cache": cache,
        "device": device,
    }
    try:
        model = cbm_audit.build(features, seed=seed, **given)
    except NothingPassed as nothing:
        outputs.save(out, nothing.evaluation, nothing.options, None)
        raise InputError(f"{nothing} {out / 'evaluation.csv'} has every concept.") from None
    assert model.evaluation is not None and model.options is not None
    outputs.save(out, model.evaluation, model.options, model)
    print(outputs.in_words(model))
    print(f"The model is in {out}. Its evaluation.csv says what would bring each other concept in.")
