"""Made-up arrays with planted faults, for trying the audit without any download."""

from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.core.seeds import generator


def example_data(seed: int = 0) -> dict[str, Any]:
    """Return keywords for `audit`: 2,000 simulated rows, of which 400 have true labels for most concepts.

    The simulated labeller is right on 'water', flips 15% of 'sky' at random, often reports 'boat' when there is
    water, guesses 'tree' with a coin, and is right on 'bird', which has only 20 true labels. 'sky' has them for all
    rows: on 400, chance alone would make its errors look systematic for about one seed in fifty.
    """
    rng, rows = generator("example", seed), 2000
    truth = pd.DataFrame(rng.random((rows, 5)) < 0.4, columns=["water", "sky", "boat", "tree", "bird"])
    activations = truth.to_numpy() @ rng.normal(size=(5, 48)) + rng.normal(size=(rows, 48))
    surrogate = truth.assign(
        sky=truth["sky"] ^ (rng.random(rows) < 0.15),
        boat=truth["boat"] | (truth["water"] & (rng.random(rows) < 0.8)),
        tree=rng.random(rows) < 0.5,
    )
    classes = np.where(
        truth["water"], np.where(truth["boat"], "harbour", "lake"), np.where(truth["tree"], "forest", "field")
    )
    known = truth.astype(float)
    known.loc[400:, ["water", "boat", "tree"]] = np.nan
    known.loc[20:, "bird"] = np.nan
    return {
        "activations": activations.astype(np.float32),
        "surrogate": surrogate.astype(float),
        "truth": known,
        "classes": classes,
    }
