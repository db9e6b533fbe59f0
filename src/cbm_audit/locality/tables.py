"""The inputs that `audit_images` and `repair_parts` share with `audit`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError, choices
from cbm_audit.data.given import Activations
from cbm_audit.data.regions import Regions
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.load import Holding, load
from cbm_audit.evidence.sources import Sources
from cbm_audit.inputs.regions.marks import RegionOptions
from cbm_audit.inputs.tables.settings import READING_OPTIONS
from cbm_audit.locality.folder import ImageSet
from cbm_audit.locality.matching import regions_in


@dataclass(frozen=True)
class Tables:
    data: dict[str, Any]
    reading: dict[str, Any]
    region_options: RegionOptions = field(default_factory=RegionOptions)

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> "Tables":
        for_regions = vars(RegionOptions())
        known = [
            name
            for name in (*vars(Sources()), *READING_OPTIONS, *for_regions)
            if name not in ("scores", "reading", "thresholds", "labels")
        ]
        if unknown := [name for name in keywords if name not in known]:
            raise InputError(f"There is no keyword {unknown[0]!r}. {choices(unknown[0], known)}")
        reading = {name: value for name, value in keywords.items() if name in READING_OPTIONS}
        data = {name: value for name, value in keywords.items() if name not in (*reading, *for_regions)}
        return cls(data, reading, RegionOptions(**{name: keywords.get(name) for name in for_regions}))

    def regions(self, images: ImageSet, source: Any) -> Regions:
        return regions_in(images, source, self.reading.get("id_column"), self.region_options)

    def evidence(self, activations: Activations | None, hold: Holding = "all to fit", **more: Any) -> Evidence:
        return load(Sources(activations, reading=self.reading, **self.data, **more), hold)

    def outline(self, images: ImageSet, hold: Holding = "audit") -> Evidence:
        """Join the tables to the images, so that their faults are found before any network runs."""
        rows = Activations(np.empty((len(images.ids), 0), dtype=np.float32), images.ids, origin=images.origin)
        data = {name: value for name, value in self.data.items() if not name.startswith(("auxiliary", "head"))}
        return load(Sources(rows, reading=self.reading, **data), hold)
