"""A model's own head, given as any function from (n, K) concept scores to (n, C) logits or probabilities."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError, first_line
from cbm_audit.core.importing import imported
from cbm_audit.core.logits import are_probabilities, as_logits

_CONTRACT = "It gets an (n, K) array of concept scores, and must return (n, C) logits."
_ALONE = 3  # rows that are tried without the others


def _called(function: Callable[[Any], Any], scores: np.ndarray) -> tuple[np.ndarray, list[str] | None]:
    """Return the function's outputs, and their names if it gives a table."""
    torch = sys.modules.get("torch")  # whoever has a torch module has imported it
    try:
        if torch and isinstance(function, torch.nn.Module):
            with torch.no_grad():
                found = function(torch.tensor(scores).to(next(function.parameters(), torch.zeros(0))))
        else:
            found = function(scores.copy())
        outputs = np.asarray(found.detach().cpu().float() if hasattr(found, "detach") else found, dtype=float)
    except Exception as error:  # the user's function can fail in any way
        raise InputError(
            f"head: fails on scores of the shape {scores.shape} ({first_line(error)}). {_CONTRACT}"
        ) from error
    if outputs.ndim not in (1, 2) or len(outputs) != len(scores) or not outputs.size:
        raise InputError(f"head: returns the shape {outputs.shape} for scores of the shape {scores.shape}. {_CONTRACT}")
    if not np.isfinite(outputs).all():
        raise InputError("head: returns NaN or infinity. Make it return finite logits for every row of scores.")
    return outputs.reshape(len(scores), -1), [str(name) for name in getattr(found, "columns", ())] or None


@dataclass(frozen=True, eq=False)
class GivenHead:
    function: Callable[[Any], Any]
    outputs: int
    class_names: list[str] | None
    gives_probabilities: bool

    @classmethod
    def of(cls, function: Any, scores: np.ndarray) -> "GivenHead":
        """Try the function on the model's scores, so that its faults are found before the audit's work."""
        if isinstance(function, str):
            function = imported("head", function)
        if not callable(function):
            raise InputError(f"head: is a {type(function).__name__}, and no function. {_CONTRACT}")
        if not scores.size:
            raise InputError("head: has no concept scores to read. Give scores or a model too.")
        outputs, names = _called(function, scores)
        alone = _called(function, scores[:_ALONE])[0]
        if alone.shape[1] != outputs.shape[1] or np.abs(alone - outputs[:_ALONE]).max() > 0.02 * np.abs(outputs).max():
            raise InputError(
                "head: gives the same row other outputs in another call. Make each depend on its own row alone: call "
                ".eval() on a torch module, and don't standardise within a batch."
            )
        if outputs.shape[1] == 1 and outputs.max() > 1 and outputs.min() >= 0 and not (outputs % 1).any():
            raise InputError(f"head: returns the numbers of classes. {_CONTRACT}")
        return cls(
            function, max(outputs.shape[1], 2), names if outputs.shape[1] > 1 else None, are_probabilities(outputs)
        )

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return as_logits(_called(self.function, scores)[0], from_probabilities=self.gives_probabilities)
