"""Naming the units of a top-k sparse autoencoder, trained on the white blood cells' ResNet-18 activations.

It needs the wbcatt study's activations, and the library overcomplete, whose release 0.3.0 needs matplotlib<3.11.
"""

import numpy as np
import pandas as pd
import torch
from overcomplete.sae import TopKSAE, train_sae
from scipy import sparse

from benchmarks.harness import study_data
from cbm_audit.naming.run import name_units

UNITS, ACTIVE, EPOCHS = 1024, 16, 40


def codes_of(activations: np.ndarray, is_train: np.ndarray) -> tuple[sparse.csr_array, float]:
    """The codes of all rows, and the share of the other rows' variance that they explain."""
    torch.manual_seed(0)
    values = torch.tensor(activations - activations[is_train].mean(axis=0), dtype=torch.float32)
    values /= values[is_train].std()
    model = TopKSAE(values.shape[1], nb_concepts=UNITS, top_k=ACTIVE)
    batches = torch.utils.data.DataLoader(values[is_train], batch_size=128, shuffle=True)
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3)
    train_sae(
        model, batches, lambda x, rebuilt, *_: (x - rebuilt).square().mean(), optimiser, None, EPOCHS, monitoring=0
    )
    with torch.no_grad():
        _, codes, rebuilt = model.eval()(values)
    explained = 1 - (values - rebuilt)[~is_train].square().sum() / values[~is_train].square().sum()
    return sparse.csr_array(codes.numpy()), float(explained)


def run() -> pd.DataFrame:
    activations, known = study_data("wbcatt", "resnet18")
    split, classes = (known.rows[name].to_numpy(str) for name in ("split", "class"))
    codes, explained = codes_of(activations, split == "train")
    report = name_units(codes, truth=known.concepts.reset_index(drop=True), split=split, classes=classes)
    print(f"The codes explain {explained:.0%} of the held-out variance.\n{report}")
    return report.coverage.drop(columns="reason")
