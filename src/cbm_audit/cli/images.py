"""Commands that start from a folder of images, and the options that `check` and `explain` have for it."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import cbm_audit
from cbm_audit.cli import options
from cbm_audit.cli.repairing import save_repair
from cbm_audit.core.errors import InputError
from cbm_audit.core.importing import imported

_BACKBONE = typer.Option(
    metavar="NAME", help="A model of timm or transformers, open_clip:MODEL/TAG, or module:function.", show_default=False
)
_REGIONS = options.file_option("A table, masks, COCO, YOLO, VOC, CVAT, LabelMe, Label Studio or CUB.")
_REGION_UNITS = options.name_option("Of the regions: pixels, fractions, percent, stretched or WIDTHxHEIGHT.")
_MASK_VALUE = typer.Option("--mask-value", metavar="REGION=VALUES", help="A region's values in masks. Repeatable.")
_IMAGES = typer.Option(metavar="DIR", help="The folder of images.", show_default=False)

Backbone = Annotated[str | None, _BACKBONE]
Layer = Annotated[str, options.name_option("The backbone's layer to read, or several joined by +.")]
Pooling = Annotated[str | None, options.name_option("Of that layer: mean, max, cls or flatten.")]
Scorer = Annotated[
    str | None, typer.Option(metavar="MODULE:FUNCTION", help="A function from a list of PIL images to their scores.")
]
Regions = Annotated[Path | None, _REGIONS]
Device = Annotated[str, typer.Option(metavar="KIND", help="auto, cpu, cuda or mps.")]
RegionOf = Annotated[Path | None, options.file_option("A table of concept and region, where names don't say.")]
_CACHE = "cache"


def _region_options(
    region_units: Annotated[str | None, _REGION_UNITS] = None,
    box_format: Annotated[str | None, options.name_option("A box's four numbers: xyxy, xywh or cxcywh.")] = None,
    mask_values: Annotated[list[str] | None, _MASK_VALUE] = None,
) -> dict[str, Any]:
    values = options.pairs(mask_values, "--mask-value", "REGION=VALUES", "disc=0,128")
    if len(values) < len(mask_values or ()):
        raise InputError("--mask-value names a region twice. List its values together, as in disc=0,128.")
    return {"region_units": region_units, "box_format": box_format, "mask_values": values}


RegionOptions = Annotated[dict[str, Any], options.Group(_region_options)]


def _image_options(
    concepts: Annotated[Path | None, options.file_option("The names of the scorer's outputs, one a line.")] = None,
    backbone: Backbone = None,
    layer: Layer = "output",
    pooling: Pooling = None,
    regions: Regions = None,
    region_of: RegionOf = None,
    max_images: Annotated[int, typer.Option(metavar="N", help="In how many images areas are hidden.")] = 300,
    point_radius: Annotated[float, typer.Option(metavar="SHARE", help="Of the disc that hides a point.")] = 0.16,
) -> dict[str, Any]:
    network = {"concepts": concepts, "backbone": backbone, "layer": layer, "pooling": pooling}
    return network | {
        "regions": regions,
        "region_of": region_of,
        "max_images": max_images,
        "point_radius": point_radius,
    }


ImageOptions = Annotated[dict[str, Any], options.Group(_image_options)]


def refuse_unused(image_options: dict[str, Any]) -> None:
    """Refuse the options that mean nothing to an audit of arrays."""
    names = ("concepts", "regions", "region_of", "pooling", *_region_options())
    if unused := [name.replace("mask_values", "mask_value") for name in names if image_options[name]]:
        raise InputError(f"--{unused[0].replace('_', '-')} needs the model itself. Give --scorer or --backbone.")


def audit(out: Path, scorer: str | None, *, images: Path | None, model: Any, scores: Any, **keywords: Any) -> Any:
    """Call `audit_images` with the options of `check`."""
    if images is None:
        raise InputError("--scorer and --backbone read images. Give their folder with --images.")
    if scores or (scorer is None) == (model is None):
        raise InputError("Give one model: either --scorer, or --backbone with --model.")
    if scorer:
        return cbm_audit.audit_images(images, imported("--scorer", scorer), **keywords)
    return cbm_audit.audit_images(images, model, cache=out / _CACHE, **keywords)


def maps_for(explanation: Any, evidence: Any, file: Path | None, backbone: Any, layer: str) -> list[Any]:
    """Return the maps of the concepts that count most, which `explain` shows with --backbone."""
    if backbone is None or not explanation.contributions:
        return []
    if file is None:
        raise InputError("--backbone draws maps on the image. Give its folder with --images.")
    from cbm_audit.locality.shown import explanation_maps

    return [explanation_maps(evidence, [part.concept for part in explanation.contributions], file, backbone, layer)]


def extract(
    images: Annotated[Path, _IMAGES],
    out: Annotated[Path, typer.Option(metavar="PATH", help="NAME.zarr, or a folder to write to.", show_default=False)],
    backbone: Backbone = None,
    layer: Layer = "output",
    pooling: Pooling = None,
    model: Annotated[
        Path | None, options.file_option("A built or part-pooled model, to extract what it reads.")
    ] = None,
    device: Device = "auto",
    batch_size: Annotated[int, typer.Option(metavar="N", help="Images in one forward pass.")] = 16,
) -> None:
    """Turn a folder of images into activations with ids.

    An interrupted run goes on where it stopped.
    """
    found = cbm_audit.extract(
        images, backbone, layer=layer, out=out, pooling=pooling, model=model, device=device, batch_size=batch_size
    )
    rows, features = found.values.shape
    print(f"{found.origin} holds {features:,} features of {rows:,} images. Give it to --activations.")


@options.with_groups
def repair_parts(
    *,
    images: Annotated[Path, _IMAGES],
    backbone: Backbone = None,
    truth: Annotated[Path, options.file_option("True concept labels.")],
    regions: Annotated[Path, _REGIONS],
    out: options.Out,
    region_of: RegionOf = None,
    region_options: RegionOptions,
    model: options.Model = None,
    rows: options.Rows,
    layer: Layer = "output",
    pooling: Pooling = None,
    part_layer: Annotated[str | None, options.name_option("The feature map to pool at parts.")] = None,
    best_remedies: options.BestRemedies = False,
    reading: options.Reading,
    seed: options.Seed = 0,
) -> None:
    """Make concepts look at their own regions.

    Regions for about 50 training images are enough. Writes model.safetensors and evaluation.csv.
    """
    network: dict[str, Any] = {"layer": layer, "pooling": pooling, "part_layer": part_layer, "cache": out / _CACHE}
    network["best_remedies"] = best_remedies
    repair = partial(cbm_audit.repair_parts, images, backbone, seed=seed, **network, **reading, **region_options)
    file = save_repair(repair, out, model=model, truth=truth, regions=regions, region_of=region_of, **rows)
    print(f"The model is {file}. Audit it with `cbm-audit check --images`.")
