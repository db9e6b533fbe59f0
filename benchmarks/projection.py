"""LF-CBM's projection against Adam, from ResNet-18 features of the CIFAR-100 subset to 824 simulated targets."""

import time

import numpy as np
import pandas as pd

from benchmarks.harness import Result, alone, cifar_training_set, timed
from cbm_audit.solvers.cos_cubed import cos_cubed, fit_cos_cubed


def _data() -> list[tuple[np.ndarray, np.ndarray]]:
    """Training, validation and test rows. A target is part class, part non-linear in the features, and part noise."""
    (values, codes), rng = cifar_training_set(), np.random.default_rng(0)
    hidden = np.tanh((values - values.mean(axis=0)) / values.std(axis=0) @ rng.normal(size=(512, 256)) / 512**0.5)
    targets = (
        rng.gamma(1, size=(100, 824))[codes]
        + hidden @ rng.normal(size=(256, 824)) / 10
        + rng.normal(size=(len(codes), 824)) / 2
    )
    return [
        (values[rows], targets[rows].astype(np.float32)) for rows in np.split(rng.permutation(len(codes)), [8000, 9000])
    ]


def _adam() -> Result:
    """LF-CBM's loop: full batches at 1e-3, with the best of a validation every 50 steps."""
    import torch

    def unit_cubed(values: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.normalize((values - values.mean(dim=0)) ** 3, dim=0)

    data = _data()
    train, validation = [
        (torch.from_numpy(values), unit_cubed(torch.from_numpy(targets))) for values, targets in data[:2]
    ]
    torch.manual_seed(0)
    layer = torch.nn.Linear(512, 824, bias=False)
    optimiser, start, history = torch.optim.Adam(layer.parameters(), lr=1e-3), time.perf_counter(), []
    for step in range(1, 1001):
        optimiser.zero_grad()
        (-(unit_cubed(layer(train[0])) * train[1]).sum(dim=0).mean()).backward()
        optimiser.step()
        if step % 50 == 0:
            with torch.no_grad():
                similarity = float((unit_cubed(layer(validation[0])) * validation[1]).sum(dim=0).mean())
            history.append((similarity, time.perf_counter() - start, layer.weight.detach().numpy().copy()))
    similarity, seconds, weights = max(history, key=lambda entry: entry[0])
    test = cos_cubed(data[2][0] @ weights.T, data[2][1]).mean()
    return {
        "solver": "Adam",
        "seconds": history[-1][1],
        "seconds_to_best": seconds,
        "validation": similarity,
        "test": test,
    }


def _ours() -> Result:
    train, validation, test = _data()
    seconds, (layer, similarity) = timed(lambda: fit_cos_cubed(*train, *validation))
    return {
        "solver": "ours",
        "seconds": seconds,
        "validation": similarity.mean(),
        "test": cos_cubed(layer(test[0]), test[1]).mean(),
    }


def run() -> pd.DataFrame:
    theirs, ours = alone(_adam), alone(_ours)
    ratios = {
        "ratio": theirs["seconds"] / ours["seconds"],
        "ratio_to_best": theirs["seconds_to_best"] / ours["seconds"],
    }
    return pd.DataFrame([theirs, ours | ratios])
