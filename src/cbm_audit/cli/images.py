"""Commands that start from a folder of images."""

from pathlib import Path
from typing import Annotated

import typer

_BACKBONE = typer.Option(
    metavar="NAME", help="A model of timm or transformers, open_clip:MODEL/TAG, or module:function.", show_default=False
)
Layer = Annotated[str, typer.Option(metavar="NAME", help="The backbone's layer to read.")]
Device = Annotated[str, typer.Option(metavar="KIND", help="auto, cpu, cuda or mps.")]


def extract(
    images: Annotated[Path, typer.Option(metavar="DIR", help="The folder of images.", show_default=False)],
    backbone: Annotated[str, _BACKBONE],
    out: Annotated[Path, typer.Option(metavar="PATH", help="NAME.zarr, or a folder to write to.", show_default=False)],
    layer: Layer = "output",
    pooling: Annotated[str, typer.Option(metavar="NAME", help="mean, max, cls or flatten.")] = "mean",
    device: Device = "auto",
    batch_size: Annotated[int, typer.Option(metavar="N", help="Images in one forward pass.")] = 16,
) -> None:
    """Turn a folder of images into activations with ids.

    An interrupted run goes on where it stopped.
    """
    from cbm_audit.locality import extraction

    found = extraction.extract(
        images, backbone, layer=layer, out=out, pooling=pooling, device=device, batch_size=batch_size
    )
    rows, features = found.values.shape
    print(f"{found.origin} holds {features:,} features of {rows:,} images. Give it to --activations.")
