"""The command that a user without true labels should run next."""

import os
import shlex
from typing import Any

import pandas as pd

from cbm_audit.auditing.verdicts.outcomes import REVIEW_IT


def review_command(concepts: pd.DataFrame, inputs: dict[str, Any]) -> str | None:
    """`inputs` has the value of each flag of `cbm-audit review`. What isn't a path gets a placeholder."""
    if not len(concepts) or not (concepts["next_step"] == REVIEW_IT).all():
        return None
    words = ["cbm-audit", "review"]
    for flag, value in inputs.items():
        is_unused = flag == "activations" and inputs["scores"] is not None
        if isinstance(value, str | os.PathLike) and not is_unused:
            words += [f"--{flag}", os.fspath(value)]
        elif flag == "images" or (value is not None and not is_unused):
            words += [f"--{flag}", flag.upper()]
    return shlex.join([*words, "--out", "review"])
