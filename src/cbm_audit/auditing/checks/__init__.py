"""Each check reads the evidence, and adds to the findings or says what it needs."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd


@dataclass
class Findings:
    concepts: pd.DataFrame
    summary: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def add(self, columns: pd.DataFrame | dict[str, Any]) -> None:
        self.concepts = pd.concat([self.concepts, pd.DataFrame(columns, index=self.concepts.index)], axis=1)

    def lacks(self, check: str, **inputs: object) -> bool:
        """Whether an input is None; if so, the check is listed as skipped."""
        missing = [name.replace("_or_", " or ") for name, value in inputs.items() if value is None]
        if missing:
            self.skipped.setdefault(check, f"needs {' and '.join(missing)}")
        return bool(missing)
