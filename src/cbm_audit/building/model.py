"""A model that knows its backbone, and so predicts from images."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from cbm_audit.core.errors import InputError
from cbm_audit.data.given import Activations
from cbm_audit.inputs.images import load_image
from cbm_audit.locality.folder import open_folder
from cbm_audit.locality.passes import Passes, run_passes
from cbm_audit.locality.readers import Reader, as_read_by, as_reader, backbone_of
from cbm_audit.models import importers
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.elastic_net import predict

Images = str | os.PathLike[str] | Sequence[Image.Image | str | os.PathLike[str]]


@dataclass(frozen=True, eq=False, repr=False)
class BuiltModel(ConceptModel):
    """The result of `build`. Beside a concept model's members, it has `features`, `options`, `price` and `predict`."""

    reader: Reader | None = None  # of a backbone that was given as an object; it isn't saved

    @classmethod
    def of(cls, model: ConceptModel, reader: Reader | None = None) -> "BuiltModel":
        return cls(**{each.name: getattr(model, each.name) for each in fields(ConceptModel)}, reader=reader)

    def predict(self, images: Images) -> pd.Series:
        """Return the class of each image in a folder, by its path; or of each in a list of files or PIL images."""
        if self.class_names is None:
            raise InputError(f"{self.origin} has no head, so it gives no classes. Build it with classes.")
        reader, passes = as_read_by(self, self.reader or as_reader(backbone_of(self), "backbone")), _passes(images)
        logits = self.logits(Activations(run_passes(reader, passes), space=reader.space, origin=reader.name))
        ids = passes.ids if isinstance(images, str | os.PathLike) else None
        return pd.Series(np.array(self.class_names, dtype=object)[predict(logits)], ids, name="class")


def _passes(images: Images) -> Passes:
    if isinstance(images, str | os.PathLike):
        return Passes.of(open_folder(images))
    if not isinstance(images, Sequence) or not images:
        raise InputError("images: give a folder, or a list of image files or PIL images that isn't empty.")

    def load(row: int) -> Image.Image:
        image = images[row]
        return image.convert("RGB") if isinstance(image, Image.Image) else load_image(Path(image))

    return Passes("images", [str(row) for row in range(len(images))], load, str)


def load_model(path: str | os.PathLike[str]) -> ConceptModel:
    """Open a PCBM, LF-CBM, VLG-CBM or DN-CBM model, TCAV's or Captum's vectors, plain weights, or one saved here."""
    model = importers.load_model(path)
    return BuiltModel.of(model) if model.features else model
