"""Every kind of experiment, in the order of the report."""

from typing import Annotated, get_args

from pydantic import Field

from cbm_audit.study.experiments.audit import Audit
from cbm_audit.study.experiments.faithfulness import Faithfulness
from cbm_audit.study.experiments.label_sheet import LabelSheet
from cbm_audit.study.experiments.leakage import Leakage
from cbm_audit.study.experiments.locality import Locality
from cbm_audit.study.experiments.random_baseline import RandomBaseline
from cbm_audit.study.experiments.repair import Repair
from cbm_audit.study.experiments.shift import Shift
from cbm_audit.study.experiments.surrogate_errors import SurrogateErrors

_Kinds = Faithfulness | RandomBaseline | Shift | SurrogateErrors | Leakage | Repair | Audit | Locality | LabelSheet
AnyExperiment = Annotated[_Kinds, Field(discriminator="kind")]
EXPERIMENT_KINDS = get_args(_Kinds)
