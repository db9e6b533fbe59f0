"""Every kind of experiment, in the order of the report."""

from typing import Annotated, get_args

from pydantic import Field

from cbm_audit.experiments.audit import Audit
from cbm_audit.experiments.faithfulness import Faithfulness
from cbm_audit.experiments.label_sheet import LabelSheet
from cbm_audit.experiments.leakage import Leakage
from cbm_audit.experiments.random_baseline import RandomBaseline
from cbm_audit.experiments.repair import Repair
from cbm_audit.experiments.shift import Shift
from cbm_audit.experiments.surrogate_errors import SurrogateErrors

_Kinds = Faithfulness | RandomBaseline | Shift | SurrogateErrors | Leakage | Repair | Audit | LabelSheet
AnyExperiment = Annotated[_Kinds, Field(discriminator="kind")]
EXPERIMENT_KINDS = get_args(_Kinds)
