"""Whether a labeller's errors depend on the activations, so that a projection can learn them."""

from dataclasses import dataclass, fields

from cbm_audit.auditing.case import ACTIVATIONS, SURROGATE, UNIFORM_TRUTH, Case, Check, CheckResult
from cbm_audit.stats.surrogate import measure_errors


@dataclass(frozen=True)
class ErrorLink:
    rho_signed: float
    rho_absolute: float
    rho_conditional: float
    p_value: float
    systematic: bool | None
    effect: float


def _run(case: Case) -> CheckResult[ErrorLink]:
    errors = measure_errors(
        case.samples.activations.values,
        case.get(SURROGATE).as_used,
        case.truth.table,
        case.concepts,
        case.seed,
        case.rules.alpha,
        case.clusters,
    )
    table = errors.table[[field.name for field in fields(ErrorLink)]]
    return CheckResult([ErrorLink(**row) for row in table.to_dict("records")])


SURROGATE_ERRORS = Check("surrogate_errors", (SURROGATE, UNIFORM_TRUTH, ACTIVATIONS), _run)
