from .auditing.comparison import compare as compare
from .auditing.result import AuditReport as AuditReport
from .auditing.run import audit as audit
from .auditing.single_calls import domain_divergence as domain_divergence
from .auditing.single_calls import fit_head as fit_head
from .auditing.single_calls import surrogate_errors as surrogate_errors
from .building.model import load_model as load_model
from .building.run import build as build
from .core.errors import InputError as InputError
from .datasets.example import example_data as example_data
from .locality.auditing import audit_images as audit_images
from .locality.extraction import extract as extract
from .locality.repair import repair_parts as repair_parts
from .naming.run import name_units as name_units
from .repairs.from_arrays import repair as repair
from .repairs.from_arrays import repair_shift as repair_shift
from .review.session import Review as Review
from .review.sheet import label_sheet as label_sheet
from .training.from_arrays import fit_model as fit_model

__version__: str
