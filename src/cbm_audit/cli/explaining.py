"""The command that explains one decision."""

from pathlib import Path
from typing import Annotated, Any

import typer

import cbm_audit
from cbm_audit.cli import images as from_images
from cbm_audit.cli import options
from cbm_audit.core.errors import InputError


@options.with_groups
def explain(
    *,
    activations: Annotated[Path | None, options.file_option("Optional with --images and a model from build.")] = None,
    model: options.Model = None,
    scores: options.Scores = None,
    head: options.Head = None,
    image: Annotated[str, typer.Option("--id", metavar="ID", help="The image's id, or its row number without ids.")],
    out: options.Out,
    images: options.Images = None,
    backbone: from_images.Backbone = None,
    layer: from_images.Layer = "output",
    audit: Annotated[
        Path | None, typer.Option(metavar="DIR", help="This model's audit, from check or review, for its verdicts.")
    ] = None,
    truth: options.Truth,
    rows: options.Rows,
    reading: options.Reading,
    seed: options.Seed = 0,
) -> None:
    """Explain the model's decision on one image.

    Shows its confidence, the runner-up, and each contributing concept with its share and verdict. The verdicts are
    those of --audit, or else those that check gives on the same inputs. Writes explanation.html.
    """
    from cbm_audit.auditing.explanation import explain_row
    from cbm_audit.core.names import id_key
    from cbm_audit.datasets.image_files import image_files
    from cbm_audit.evidence.load import load
    from cbm_audit.evidence.sources import Sources
    from cbm_audit.locality.readers import backbone_of
    from cbm_audit.models.importers import as_model
    from cbm_audit.report import explanation_page, outputs
    from cbm_audit.storage.atomic import write_text

    outputs.EXPLANATION.check(out)
    features: Any = activations
    network: Any = backbone
    if (model is None) == (scores is None):
        raise InputError("Give one model: either --model, or --scores with --head.")
    if backbone and model is None:
        raise InputError("--backbone draws maps of a saved model's concepts. Give --model, or leave it out.")
    if activations is None and model:
        if images is None:
            raise InputError("Give --activations, or --images with a model from build.")
        network = backbone or backbone_of(as_model(model))
        features = cbm_audit.extract(images, network, layer=layer, model=model, out=out / "cache")
    evidence = load(
        Sources(features, scores, model, truth=truth, head=head, reading=reading, **rows), "audit", {id_key(image)}
    )
    explanation = explain_row(evidence, image, seed, audit)
    ids = evidence.samples.activations.ids and [explanation.image]
    file = image_files(images, ids, evidence.samples.activations.origin)[0] if images else None
    maps = from_images.maps_for(explanation, evidence, file, network, layer)
    with outputs.EXPLANATION.saving(out) as draft:
        write_text(draft / "explanation.html", explanation_page.render(explanation, file, maps))
    print(f"{explanation_page.as_text(explanation)}\nThe page is {out / 'explanation.html'}")
