"""CIFAR-10 and CIFAR-100 in their Python layout, which is what torchvision downloads."""

from pathlib import Path
from typing import Literal

import numpy as np

from cbm_audit.core.errors import reading
from cbm_audit.core.settings import LocalPath, Url
from cbm_audit.datasets.annotations import Annotations, find_root
from cbm_audit.datasets.dataset import Dataset
from cbm_audit.inputs.pickles import load_pickle

# kind -> (file of class names, its key, key of the labels, data files)
_LAYOUTS = {
    "cifar10": ("batches.meta", "label_names", "labels", [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]),
    "cifar100": ("meta", "fine_label_names", "fine_labels", ["train", "test"]),
}
_ARCHIVES = {
    "cifar10": ("https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a"),
    "cifar100": ("https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85"),
}


class Cifar(Dataset):
    kind: Literal["cifar10", "cifar100"]
    path: LocalPath | None = None
    url: Url | None = None

    def download(self) -> tuple[str, str | None] | None:
        if self.path:
            return None
        return (self.url, None) if self.url else _ARCHIVES[self.kind]

    def location(self) -> Path | None:
        return self.path

    def annotate(self, unpacked: Path | None) -> Annotations:
        return load(Path(str(unpacked or self.path)), self.kind)[1]


def load(folder: Path, kind: str) -> tuple[np.ndarray, Annotations]:
    """The (N, 32, 32, 3) pixels, and classes and split. CIFAR has no concept labels."""
    meta, names_key, labels_key, files = _LAYOUTS[kind]
    root = find_root(folder, meta, kind)
    pixels: list[np.ndarray] = []
    ids, classes, split = [], [], []
    with reading(root, kind, "Fetch it again."):
        names = load_pickle(root / meta)[names_key]
        for file in files:
            batch = load_pickle(root / file)
            pixels.append(batch["data"].reshape(len(batch[labels_key]), 3, 32, 32).transpose(0, 2, 3, 1))
            ids += [f"{file}/{row:05d}" for row in range(len(pixels[-1]))]
            classes += [names[label] for label in batch[labels_key]]
            split += ["test" if file.startswith("test") else "train"] * len(pixels[-1])
    return np.concatenate(pixels), Annotations.of(ids, classes, split)
