"""The auxiliary set against the task's activations, with no labels."""

from dataclasses import asdict

from cbm_audit.auditing.case import AUXILIARY, Case, Check, CheckResult, Skipped
from cbm_audit.core.groups import separate_groups
from cbm_audit.stats.divergence import MIN_ROWS, divergence


def _run(case: Case) -> CheckResult[None]:
    task, source = case.samples, case.get(AUXILIARY).samples
    if min(len(source), len(task)) < 2 * MIN_ROWS:
        raise Skipped(f"needs at least {2 * MIN_ROWS} rows in each set")
    groups = separate_groups(source.groups, task.groups)
    found = divergence(source.activations.values, task.activations.values, case.seed, groups)
    sentence = (
        f"The auxiliary set's divergence from the task is {found.estimate:.2f} of 2 ({found.low:.2f} to "
        f"{found.high:.2f}). A large one is a risk, not proof of error."
    )
    return CheckResult(summary={"divergence": asdict(found)}, sentences=[sentence])


DIVERGENCE = Check("divergence", (AUXILIARY,), _run)
