"""Each damaged input gives a result or our own error. The number of inputs bounds the time."""

import contextlib
import random
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from support import peers, studies

from cbm_audit import InputError, load_model
from cbm_audit.inputs import readers
from cbm_audit.inputs.columns import as_classes, as_split
from cbm_audit.study.config.loading import load_config

_SNIPPETS = [
    b",",
    b";",
    b"\n",
    b'"',
    b"\t",
    b"\0",
    b"\xff",
    b"-1",
    b"id",
    b"1e999",
    b": ",
    b"[",
    b"{",
    b"*a",
    b"null",
    b" ",
    b"\xc2\xb2",
]


def mutated(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 1, 1, 2, 8, 60])
        content[start:end] = rng.choice([b"", rng.randbytes(1), rng.choice(_SNIPPETS), content[start:end] * 2])
    return bytes(content)


def fuzz(path, readers, rounds, write=None, original=None):
    rng, original, refused = random.Random(path.name), original or path.read_bytes(), 0
    for _ in range(rounds):
        (write or path.write_bytes)(mutated(original, rng))
        for read in readers:
            refused += 1
            with contextlib.suppress(InputError), warnings.catch_warnings(action="ignore"):
                read(path)
                refused -= 1
    assert refused > 0


@pytest.mark.parametrize("name", ["t.csv", "numbers.csv", "t.xlsx", "t.npz", "t.npy"])
@pytest.mark.slow
def test_tables_and_arrays(tmp_path, name):
    table = pd.DataFrame(
        {
            "id": ["a", "b", "c"],
            "split": ["train", "test", ""],
            "class": [1, 2, 1],
            "x": [1, 0, None],
            "size": ["big", "nil", "big"],
        }
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    table[["class", "x"]].to_csv(tmp_path / "numbers.csv", index=False, header=False)
    table.to_excel(tmp_path / "t.xlsx", index=False)
    np.savez(tmp_path / "t.npz", activations=np.eye(3), ids=list("abc"))
    np.save(tmp_path / "t.npy", np.eye(3))
    reading = [
        readers.as_activations,
        lambda path: readers.as_labels(path, "truth"),
        as_classes,
        as_split,
        readers.as_class_concepts,
    ]
    fuzz(tmp_path / name, reading, 800 if name.endswith("csv") else 100)


def test_configs(here):
    (here / "config.yaml").write_bytes((studies.ROOT / "workflow/configs/smoke.yaml").read_bytes())
    fuzz(here / "config.yaml", [load_config], 600)


def test_model_files(tmp_path):
    peers.write_all(tmp_path)
    load_model(tmp_path / "pcbm.ckpt").save(tmp_path / "saved.safetensors")
    for name in ("bank.pkl", "saved.safetensors"):
        fuzz(tmp_path / name, [load_model], 400)
    for name in ("pcbm_hybrid.ckpt", "vlgcbm_hidden/cbl.pt"):  # inside the zip, or its checksum would stop them all
        path = tmp_path / name
        with zipfile.ZipFile(path) as archive:
            members = {member: archive.read(member) for member in archive.namelist()}
        target = next(member for member in members if member.endswith("data.pkl"))

        def write(content, path=path, members=members, target=target):
            with zipfile.ZipFile(path, "w") as archive:
                for member, data in (members | {target: content}).items():
                    archive.writestr(member, data)

        fuzz(
            path,
            [lambda path: load_model(path if path.suffix == ".ckpt" else path.parent)],
            400,
            write,
            members[target],
        )
