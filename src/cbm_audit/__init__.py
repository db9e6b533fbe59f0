"""Tells you, concept by concept, whether a post-hoc concept bottleneck model means what it says.

The names in `__all__` are the public interface. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from cbm_audit.core.errors import InputError
    from cbm_audit.datasets.example import example_data
    from cbm_audit.diagnosis.auditing import audit
    from cbm_audit.diagnosis.label_repair import repair
    from cbm_audit.diagnosis.measures import domain_divergence, fit_head, surrogate_errors
    from cbm_audit.diagnosis.result import AuditReport
    from cbm_audit.diagnosis.sheet import label_sheet
    from cbm_audit.diagnosis.shift_repair import repair_shift
    from cbm_audit.importers import load_model

# Loaded on first use, so that a workflow job imports only what it needs.
_HOMES = {
    "AuditReport": "diagnosis.result",
    "InputError": "core.errors",
    "audit": "diagnosis.auditing",
    "domain_divergence": "diagnosis.measures",
    "example_data": "datasets.example",
    "fit_head": "diagnosis.measures",
    "label_sheet": "diagnosis.sheet",
    "load_model": "importers",
    "repair": "diagnosis.label_repair",
    "repair_shift": "diagnosis.shift_repair",
    "surrogate_errors": "diagnosis.measures",
}
__all__ = [
    "AuditReport",
    "InputError",
    "audit",
    "domain_divergence",
    "example_data",
    "fit_head",
    "label_sheet",
    "load_model",
    "repair",
    "repair_shift",
    "surrogate_errors",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
