"""Commands that start from a folder of images, and the options that `check` and `explain` have for it."""

import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from cbm_audit.cli import options
from cbm_audit.core.errors import InputError, first_line

_BACKBONE = typer.Option(
    metavar="NAME", help="A model of timm or transformers, open_clip:MODEL/TAG, or module:function.", show_default=False
)
_REGIONS = options.file_option("Points or boxes in a table, a folder of masks, COCO JSON, or CUB's files.")
_IMAGES = typer.Option(metavar="DIR", help="The folder of images.", show_default=False)

Backbone = Annotated[str | None, _BACKBONE]
Layer = Annotated[str, typer.Option(metavar="NAME", help="The backbone's layer to read.")]
Pooling = Annotated[str | None, typer.Option(metavar="NAME", help="Of that layer: mean, max, cls or flatten.")]
Scorer = Annotated[
    str | None, typer.Option(metavar="MODULE:FUNCTION", help="A function from a list of PIL images to their scores.")
]
Concepts = Annotated[Path | None, options.file_option("The names of the scorer's outputs, one a line.")]
Regions = Annotated[Path | None, _REGIONS]
RegionOf = Annotated[Path | None, options.file_option("A table of concept and region, where names don't say.")]
MaxImages = Annotated[int, typer.Option(metavar="N", help="In how many images regions are hidden.")]
_CACHE = "cache"


def _imported(name: str) -> Any:
    module, _, function = name.rpartition(":")
    if not module or not function:
        raise InputError(f"--scorer got {name!r}. Write MODULE:FUNCTION, as in my_model:score.")
    file = Path(module)
    is_file = file.suffix == ".py"
    sys.path.insert(0, str(file.parent.absolute() if is_file else Path.cwd()))
    try:
        return getattr(import_module(file.stem if is_file else module), function)
    except Exception as error:  # the user's module can fail in any way
        raise InputError(
            f"--scorer {name}: can't be imported ({first_line(error)}). Run this in the folder that holds the module."
        ) from error


def auditor(out: Path, scorer: str | None, **flags: Any) -> Callable[..., Any]:
    """What `check` calls: `audit`, or with a backbone or a scorer `audit_images` under the same keywords."""
    from cbm_audit.auditing.run import audit

    if scorer is None and flags["backbone"] is None:
        if unused := [name for name in ("concepts", "regions", "region_of", "pooling") if flags[name]]:
            raise InputError(f"--{unused[0].replace('_', '-')} needs the model itself. Give --scorer or --backbone.")
        return audit

    def from_images(activations: Path | None, *, images: Path | None, model: Any, scores: Any, **given: Any) -> Any:
        from cbm_audit.locality.auditing import audit_images

        if images is None:
            raise InputError("--scorer and --backbone read images. Give their folder with --images.")
        if scores or (scorer is None) == (model is None):
            raise InputError("Give one model: either --scorer, or --backbone with --model.")
        subject, cache = (_imported(scorer), None) if scorer else (model, out / _CACHE)
        return audit_images(images, subject, activations=activations, cache=cache, **flags, **given)

    return from_images


def maps_for(explanation: Any, evidence: Any, file: Path | None, backbone: str | None, layer: str) -> list[Any]:
    """What `explain` shows with --backbone: the maps of the concepts that count most."""
    if backbone is None or not explanation.contributions:
        return []
    if file is None:
        raise InputError("--backbone draws maps on the image. Give its folder with --images.")
    from cbm_audit.locality.shown import explanation_maps

    return [explanation_maps(evidence, [part.concept for part in explanation.contributions], file, backbone, layer)]


def extract(
    images: Annotated[Path, _IMAGES],
    backbone: Annotated[str, _BACKBONE],
    out: Annotated[Path, typer.Option(metavar="PATH", help="NAME.zarr, or a folder to write to.", show_default=False)],
    layer: Layer = "output",
    pooling: Pooling = None,
    model: Annotated[Path | None, options.file_option("A part-pooled model, to extract what it reads.")] = None,
    device: Annotated[str, typer.Option(metavar="KIND", help="auto, cpu, cuda or mps.")] = "auto",
    batch_size: Annotated[int, typer.Option(metavar="N", help="Images in one forward pass.")] = 16,
) -> None:
    """Turn a folder of images into activations with ids.

    An interrupted run goes on where it stopped.
    """
    from cbm_audit.locality import extraction

    found = extraction.extract(
        images, backbone, layer=layer, out=out, pooling=pooling, model=model, device=device, batch_size=batch_size
    )
    rows, features = found.values.shape
    print(f"{found.origin} holds {features:,} features of {rows:,} images. Give it to --activations.")


def repair_parts(
    images: Annotated[Path, _IMAGES],
    backbone: Annotated[str, _BACKBONE],
    truth: Annotated[Path, options.file_option("True concept labels.")],
    regions: Annotated[Path, _REGIONS],
    out: options.Out,
    region_of: RegionOf = None,
    model: options.Model = None,
    classes: options.Classes = None,
    split: options.Split = None,
    groups: options.Groups = None,
    layer: Layer = "output",
    pooling: Pooling = None,
    part_layer: Annotated[str | None, typer.Option(metavar="NAME", help="The feature map to pool at parts.")] = None,
    id_column: options.IdColumn = None,
    ignore: options.Ignore = None,
    class_column: options.ClassColumn = None,
    split_codes: options.SplitCodes = None,
    label_codes: options.LabelCodes = None,
    list_separator: options.ListSeparator = None,
    long_columns: options.LongColumns = None,
    seed: options.Seed = 0,
) -> None:
    """Make concepts look at their own regions.

    Regions for about 50 training images are enough. Writes model.safetensors and evaluation.csv.
    """
    from cbm_audit.locality import repair
    from cbm_audit.models.model_file import FILE_NAME, REPAIR_OUTPUTS
    from cbm_audit.repairs.evaluation import in_words
    from cbm_audit.storage.csv_files import write_csv

    options.check_out(out, (FILE_NAME,), model / FILE_NAME if model and model.is_dir() else model)
    REPAIR_OUTPUTS.check(out)
    given: dict[str, Any] = {"truth": truth, "classes": classes, "split": split, "groups": groups}
    given |= {"regions": regions, "region_of": region_of, "layer": layer, "pooling": pooling, "part_layer": part_layer}
    given |= options.how_to_read(
        id_column, ignore, class_column, split_codes, label_codes, list_separator, long_columns
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The repair (made|lowers)")  # the summary says so
        repaired = repair.repair_parts(images, backbone, model=model, cache=out / _CACHE, seed=seed, **given)
    assert repaired.evaluation is not None
    with REPAIR_OUTPUTS.saving(out) as draft:
        repaired.save(draft / FILE_NAME)
        write_csv(repaired.evaluation, draft / "evaluation.csv")
    print(f"{in_words(repaired.evaluation)}\nThe model is {out / FILE_NAME}. Audit it with `cbm-audit check --images`.")
