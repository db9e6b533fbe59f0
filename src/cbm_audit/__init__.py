"""Tells you, concept by concept, whether a post-hoc concept bottleneck model means what it says.

The names in `__all__` are the public interface. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from cbm_audit.auditing.comparison import compare
    from cbm_audit.auditing.result import AuditReport
    from cbm_audit.auditing.run import audit
    from cbm_audit.auditing.single_calls import domain_divergence, fit_head, surrogate_errors
    from cbm_audit.core.errors import InputError
    from cbm_audit.datasets.example import example_data
    from cbm_audit.locality.auditing import audit_images
    from cbm_audit.locality.extraction import extract
    from cbm_audit.locality.repair import repair_parts
    from cbm_audit.models.importers import load_model
    from cbm_audit.naming.run import name_units
    from cbm_audit.repairs.from_arrays import repair
    from cbm_audit.repairs.shift import repair_shift
    from cbm_audit.review.session import Review
    from cbm_audit.review.sheet import label_sheet
    from cbm_audit.training.from_arrays import fit_model

# Loaded on first use, so that a workflow job imports only what it needs.
_HOMES = {
    "AuditReport": "auditing.result",
    "InputError": "core.errors",
    "Review": "review.session",
    "audit": "auditing.run",
    "audit_images": "locality.auditing",
    "compare": "auditing.comparison",
    "domain_divergence": "auditing.single_calls",
    "example_data": "datasets.example",
    "extract": "locality.extraction",
    "fit_head": "auditing.single_calls",
    "fit_model": "training.from_arrays",
    "label_sheet": "review.sheet",
    "load_model": "models.importers",
    "name_units": "naming.run",
    "repair": "repairs.from_arrays",
    "repair_parts": "locality.repair",
    "repair_shift": "repairs.shift",
    "surrogate_errors": "auditing.single_calls",
}
__all__ = [
    "AuditReport",
    "InputError",
    "Review",
    "audit",
    "audit_images",
    "compare",
    "domain_divergence",
    "example_data",
    "extract",
    "fit_head",
    "fit_model",
    "label_sheet",
    "load_model",
    "name_units",
    "repair",
    "repair_parts",
    "repair_shift",
    "surrogate_errors",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
