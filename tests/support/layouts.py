"""Small generated datasets in the true layouts, with their quirks."""

import pickle
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from cbm_audit.datasets import elements

PARTS = ("bill", "upperparts", "eye", "head", "leg", "under_tail", "wing")
BRODEN_PARTS = ("beak", "body", "eye", "head", "leg", "tail", "wing")


def save_image(path, pixels, mode="RGB"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).convert(mode).save(path)


def noise(rng, side=16):
    return (rng.integers(0, 128, (side, side, 3)) + rng.integers(0, 128, 3)).astype(np.uint8)


def own_images(count=120, folder=Path()):
    """images/<colour>/*.png, and labels.csv with a categorical column and a yes/no one."""
    rows = []
    for index in range(count):
        scene = elements.scene("near_all", 1, index)
        shape, colour, texture = scene[0].concepts
        save_image(folder / "images" / colour / f"{index:03d}.png", elements.render(scene, 32))
        rows.append(
            {"path": f"{colour}/{index:03d}.png", "texture": texture, "round": "yes" if shape == "circle" else "no"}
        )
    pd.DataFrame(rows).to_csv(folder / "labels.csv", index=False)


def archive(folder, path):
    with tarfile.open(path, "w:gz") as tar:
        for entry in folder.iterdir():
            tar.add(entry, entry.name)
    return path


def cub(parent, count=48, attributes=312):
    """Returns the dataset's folder and the (count, attributes) presence and certainty that were written."""
    rng, root = np.random.default_rng(0), parent / "CUB_200_2011"
    names = [f"{index % 3 + 1:03d}.Bird/bird_{99 - index}.jpg" for index in range(count)]  # not in sorted order
    for index, name in enumerate([*names, "001.Bird/unlisted.jpg"]):
        save_image(root / "images" / name, noise(rng), "L" if index == 2 else "RGB")
    visible = rng.random((count, len(PARTS))) < 0.5
    certainty = np.where(visible[:, np.arange(attributes) % len(PARTS)], rng.integers(2, 5, (count, attributes)), 1)
    present = (rng.random((count, attributes)) < 0.5) & (certainty > 1)

    def numbered(path, values):
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(f"{number} {value}\n" for number, value in enumerate(values, 1)))

    numbered(root / "images.txt", names)
    numbered(root / "classes.txt", [f"{number:03d}.Bird" for number in (1, 2, 3)])
    numbered(root / "image_class_labels.txt", [index % 3 + 1 for index in range(count)])
    numbered(root / "train_test_split.txt", [int(index % 4 > 0) for index in range(count)])
    numbered(
        parent / "attributes.txt", [f"has_{PARTS[index % len(PARTS)]}_kind::{index}" for index in range(attributes)]
    )
    lines = [
        f"{i + 1} {a + 1} {int(present[i, a])} {certainty[i, a]} {'0  ' if i == 5 else ''}1.5\n"  # six columns
        for i in range(count)
        for a in range(attributes)
    ]
    (root / "attributes").mkdir()
    (root / "attributes" / "image_attribute_labels.txt").write_text("".join(lines))
    return root, present, certainty


def cifar(parent, kind, per_file=10):
    """Returns the pixels, in the order that they should be read."""
    rng, ten = np.random.default_rng(0), kind == "cifar10"
    root = parent / ("cifar-10-batches-py" if ten else "cifar-100-python")
    root.mkdir(parents=True)
    files = (
        dict.fromkeys([*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"], per_file)
        if ten
        else {"train": 5 * per_file, "test": per_file}
    )
    meta = (
        {"label_names": ["ant", "bee"]}
        if ten
        else {"fine_label_names": ["ant", "bee"], "coarse_label_names": ["insect"]}
    )
    (root / ("batches.meta" if ten else "meta")).write_bytes(pickle.dumps(meta, 2))
    written = []
    for name, count in files.items():
        written.append(np.stack([noise(rng, 32) for _ in range(count)]))
        labels = {"labels" if ten else "fine_labels": [row % 2 for row in range(count)], "coarse_labels": [0] * count}
        (root / name).write_bytes(
            pickle.dumps({"data": written[-1].transpose(0, 3, 1, 2).reshape(count, -1), **labels}, 2)
        )
    return np.concatenate(written)


def concept_folders(root, concepts=("stripes", "dots")):
    rng = np.random.default_rng(0)
    for concept in concepts:
        for side in ("positives", "negatives"):
            for index in range(8):
                save_image(root / concept / side / f"{index}.png", noise(rng))
    return root


def broden(root, count=40):
    """NetDissect's layout. Parts have numbers above 255. Returns each image's parts; the last has no mask."""
    rng = np.random.default_rng(0)
    has = rng.random((count, len(BRODEN_PARTS))) < 0.5
    rows = []
    for index in range(count):
        save_image(root / "images" / "ade" / f"{index}.jpg", noise(rng))
        mask = np.zeros((8, 8, 3), dtype=np.uint8)
        for part in np.flatnonzero(has[index]):
            mask[part, :, :2] = (300 + part) % 256, (300 + part) // 256
        save_image(root / "images" / "ade" / f"{index}_part.png", mask)
        part = "" if index == count - 1 else f"ade/{index}_part.png"
        rows.append(
            {
                "texture": "7;8" if index == 0 else "",
                "part": part,
                "split": "val" if index % 5 == 0 else "train",
                "image": f"ade/{index}.jpg",
                "ih": 16,
            }
        )
    pd.DataFrame(rows).to_csv(root / "index.csv", index=False)
    labels = [(7, "striped", "texture(1)"), (8, "dotted", "texture(1)"), (44, "bus", "object(3)")]
    labels += [(300 + part, name, "object(2);part(20)") for part, name in enumerate(BRODEN_PARTS)]
    pd.DataFrame(labels, columns=["number", "name", "category"]).to_csv(root / "label.csv", index=False)
    return has
