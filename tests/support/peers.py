"""Models in other tools' file formats, written with torch, and what their documented formulas give."""

import pickle
import sys
import types
from unittest import mock

import numpy as np
import torch
from torch import nn

NAMES = ["fur", "wings", "a beak"]
ACTIVATIONS = np.random.default_rng(0).normal(size=(7, 5)).astype(np.float32)


def _pcbm(folder, a):
    module = types.ModuleType("models.pcbm_utils")
    for name in ("PosthocLinearCBM", "PosthocHybridCBM"):
        setattr(module, name, type(name, (nn.Module,), {"__module__": module.__name__}))
    linear = module.PosthocLinearCBM()
    linear.cavs, linear.intercepts, linear.names = torch.randn(3, 5), torch.randn(3, 1), NAMES
    linear.norms, linear.idx_to_class = linear.cavs.norm(dim=1, keepdim=True), {1: "bird", 0: "cat"}
    linear.classifier = nn.Linear(3, 1).double()  # a binary task has one row
    hybrid = module.PosthocHybridCBM()
    hybrid.bottleneck, hybrid.residual_classifier = linear, nn.Linear(5, 1)
    with mock.patch.dict(sys.modules, {"models": types.ModuleType("models"), module.__name__: module}):
        torch.save(linear, folder / "pcbm.ckpt")
        torch.save(hybrid, folder / "pcbm_hybrid.ckpt")
    bank = {
        k: (linear.cavs[[k]].numpy(), 0.9, np.float64(0.8), linear.intercepts[k].numpy(), {"max": np.float32(1)})
        for k in range(3)
    }
    (folder / "bank.pkl").write_bytes(pickle.dumps(bank))
    scores = (a @ linear.cavs.T + linear.intercepts.T) / linear.norms.T
    logits = linear.classifier(scores.double())
    return {
        "bank.pkl": (scores, None),
        "pcbm.ckpt": (scores, logits),
        "pcbm_hybrid.ckpt": (scores, logits + hybrid.residual_classifier(a)),
    }


def _folder(folder, tensors):
    folder.mkdir()
    (folder / "concepts.txt").write_text("\n".join(NAMES) + "\n")
    for name, value in tensors.items():
        torch.save(value, folder / f"{name}.pt")


@torch.no_grad()
def write_all(folder):
    """Returns, for each file or folder written, the scores and logits of ACTIVATIONS."""
    torch.manual_seed(0)
    a = torch.from_numpy(ACTIVATIONS)
    mean = torch.randn(3)
    spread = torch.rand(3) + 0.5
    head = nn.Linear(3, 4)
    expected, directions = _pcbm(folder, a), torch.randn(3, 5).half()
    _folder(
        folder / "lfcbm",
        {"W_c": directions, "proj_mean": mean[None], "proj_std": spread[None], "W_g": head.weight, "b_g": head.bias},
    )
    outputs = {"lfcbm": a @ directions.float().T}
    for name, layers in (
        ("vlgcbm", [nn.Linear(5, 3)]),
        ("vlgcbm_hidden", [nn.Linear(5, 3), nn.ReLU(), nn.Linear(3, 3)]),
    ):
        bottleneck = nn.ModuleDict({"model": nn.Sequential(*layers)})
        statistics = {"train_concept_features_mean": mean, "train_concept_features_std": spread}
        _folder(folder / name, {"cbl": bottleneck.state_dict(), "final": head.state_dict(), **statistics})
        outputs[name] = bottleneck["model"](a)
    return expected | {name: ((z - mean) / spread, head((z - mean) / spread)) for name, z in outputs.items()}
