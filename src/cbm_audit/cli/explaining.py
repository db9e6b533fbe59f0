"""The command that explains one decision."""

from pathlib import Path
from typing import Annotated

import typer

from cbm_audit.cli import images as from_images
from cbm_audit.cli import options


@options.with_groups
def explain(
    *,
    activations: options.Activations,
    model: options.RequiredModel,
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
    from cbm_audit.report import explanation_page, outputs
    from cbm_audit.storage.atomic import write_text

    outputs.EXPLANATION.check(out)
    evidence = load(Sources(activations, model=model, truth=truth, reading=reading, **rows), "audit", {id_key(image)})
    explanation = explain_row(evidence, image, seed, audit)
    ids = evidence.samples.activations.ids and [explanation.image]
    file = image_files(images, ids, str(activations))[0] if images else None
    maps = from_images.maps_for(explanation, evidence, file, backbone, layer)
    with outputs.EXPLANATION.saving(out) as draft:
        write_text(draft / "explanation.html", explanation_page.render(explanation, file, maps))
    print(f"{explanation_page.as_text(explanation)}\nThe page is {out / 'explanation.html'}")
