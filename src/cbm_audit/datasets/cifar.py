"""CIFAR-10 and CIFAR-100: the Python layout that torchvision downloads, or class folders under train/ and test/."""

from pathlib import Path
from typing import Literal

import numpy as np

from cbm_audit.core.errors import InputError, reading
from cbm_audit.core.settings import LocalPath, Url
from cbm_audit.datasets.annotations import Annotations, find_root
from cbm_audit.datasets.dataset import Dataset
from cbm_audit.datasets.folder import annotate
from cbm_audit.inputs.images import list_images, load_image
from cbm_audit.inputs.pickles import load_pickle

_SIDE = 32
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
        folder = Path(str(unpacked or self.path))
        root = _class_folders(folder)
        return annotate(list_images(root), None) if root else _from_batches(folder, self.kind)[1]


def load(folder: Path, kind: str) -> tuple[np.ndarray, Annotations]:
    """The (N, 32, 32, 3) pixels, and classes and split. CIFAR has no concept labels."""
    if (root := _class_folders(folder)) is None:
        return _from_batches(folder, kind)
    ids = list_images(root)
    return np.stack([_pixels(root / name) for name in ids]), annotate(ids, None)


def _class_folders(folder: Path) -> Path | None:
    """The folder that holds train/ and test/, if there is one. An archive may wrap it in one more."""
    roots = (train.parent for pattern in ("train", "*/train") for train in sorted(folder.glob(pattern)))
    return next((root for root in roots if (root / "train").is_dir() and (root / "test").is_dir()), None)


def _pixels(file: Path) -> np.ndarray:
    image = load_image(file)
    if image.size != (_SIDE, _SIDE):
        raise InputError(
            f"{file}: is {image.width} by {image.height} pixels, and CIFAR's images are {_SIDE} by {_SIDE}. For other "
            "images, use `kind: folder`."
        )
    return np.asarray(image)


def _from_batches(folder: Path, kind: str) -> tuple[np.ndarray, Annotations]:
    meta, names_key, labels_key, files = _LAYOUTS[kind]
    root = find_root(folder, meta, kind)
    pixels: list[np.ndarray] = []
    ids, classes, split = [], [], []
    with reading(root, kind, "Fetch it again."):
        names = load_pickle(root / meta)[names_key]
        for file in files:
            batch = load_pickle(root / file)
            pixels.append(batch["data"].reshape(len(batch[labels_key]), 3, _SIDE, _SIDE).transpose(0, 2, 3, 1))
            ids += [f"{file}/{row:05d}" for row in range(len(pixels[-1]))]
            classes += [names[label] for label in batch[labels_key]]
            split += ["test" if file.startswith("test") else "train"] * len(pixels[-1])
    return np.concatenate(pixels), Annotations.of(ids, classes, split)
