"""Class performance of a dense classifier on the activations themselves, on the rows that judge the model's head."""

import numpy as np

from cbm_audit.auditing.case import ACTIVATIONS, CLASSES, SCORES, Case, Check, CheckResult, Skipped
from cbm_audit.auditing.checks.class_accuracy import FITTED, decisions, of_heads
from cbm_audit.auditing.held_out_heads import HeldOutHead, fitting_splits
from cbm_audit.solvers.dense import fit_dense
from cbm_audit.stats.agreement import with_interval

_MOST_PRODUCTS = 1e8  # training rows times features times classes. A sample of the rows would flatter the bottleneck.


def _run(case: Case) -> CheckResult[None]:
    samples, judged, count = case.samples, case.once(decisions), len(case.samples.class_names)
    splits = fitting_splits(case, samples.codes)
    if len(samples) < len(case.evidence.population) or len(splits[0][0]) * samples.width * count > _MOST_PRODUCTS:
        raise Skipped("needs a smaller input; `build` and a study's `random_baseline` measure it at any size")
    heads = []
    for train, test in splits:
        head = fit_dense(*samples.class_problem(train))
        heads.append(HeldOutHead(head, test, head(samples.read(test)), samples.codes[test]))
    found = of_heads(case, heads, np.arange(count), FITTED)
    if not (is_shared := np.isin(found.rows, judged.rows)).any():
        raise Skipped("needs test rows that have both a class and a prediction")
    found = found.among(is_shared)
    right = found.accuracy
    sentence = (
        f"Without a bottleneck, a dense classifier on the activations of {len(splits[0][0]):,} training rows has "
        f"accuracy {right.value:.3f} (95% interval {right.low:.3f} to {right.high:.3f})."
    )
    return CheckResult(
        summary=with_interval("acc_no_bottleneck", right) | with_interval("auroc_no_bottleneck", found.auroc),
        sentences=[sentence],
        tables={"class_performance": found.table("no bottleneck", samples.class_names)},
    )


NO_BOTTLENECK = Check("no_bottleneck", (SCORES, CLASSES, ACTIVATIONS), _run)
