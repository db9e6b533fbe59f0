"""How often a planted confounder is named first, and how often any is named under random noise."""

import numpy as np
import pandas as pd

from benchmarks.harness import Result, mean_with_interval, study_data
from cbm_audit.stats.confusions import find_confusions

SEEDS, DRAWS = 5, 20


def _case(study: str, backbone: str, rows: int, rate: float) -> Result:
    """The simulated labeller flips 5% at random and, at `rate`, fires on the concept 7 columns earlier."""
    known = study_data(study, backbone)[1]
    concepts = known.concepts.loc[:, known.concepts.mean().between(0.1, 0.9)].to_numpy() == 1
    candidates = np.hstack([concepts, pd.get_dummies(known.rows["class"]).to_numpy()]).astype(float)
    planted = np.roll(np.arange(concepts.shape[1]), 7)
    # A confounder that is never present without the concept changes no label, so there is nothing to find.
    findable = (concepts[:, planted] & ~concepts).mean(axis=0) >= 0.05
    exact, twin, false = np.zeros((3, SEEDS))
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        for draw in range(DRAWS):
            chosen = rng.choice(len(concepts), rows, replace=False)
            truth = concepts[chosen]
            noisy = truth ^ (rng.random(truth.shape) < 0.05)
            confused = noisy | (truth[:, planted] & (rng.random(truth.shape) < rate))
            found, spurious = (
                find_confusions(v.astype(float), truth.astype(float), candidates[chosen, truth.shape[1] :], draw)
                for v in (confused, noisy)
            )
            for k in np.flatnonzero(findable):
                named = found[k].candidate if found[k] else None
                absent = ~concepts[:, k]
                exact[seed] += named == planted[k]
                twin[seed] += (
                    named is not None and (candidates[absent, named] == concepts[absent, planted[k]]).mean() >= 0.98
                )
            false[seed] += np.mean([confusion is not None for confusion in spurious])
    about = {
        "data": study,
        "rows": rows,
        "rate": rate,
        "candidates": candidates.shape[1],
        "concepts": int(findable.sum()),
    }
    return (
        about
        | mean_with_interval("named_first", exact / DRAWS / findable.sum())
        | mean_with_interval("it_or_its_twin", twin / DRAWS / findable.sum())
        | mean_with_interval("named_under_noise", false / DRAWS)
    )


def run() -> pd.DataFrame:
    sets = (("elements", "convnet"), ("wbcatt", "resnet18"))
    return pd.DataFrame(
        [_case(*data, rows, rate) for data in sets for rows, rate in ((200, 0.3), (200, 0.5), (500, 0.3), (500, 0.5))]
    )
