"""Arrays, pickles and images."""

import io
import json
import pickle
import struct
import subprocess
import sys
import zlib

import dask.array
import h5py
import numpy as np
import pandas as pd
import pytest
import torch
import zarr
from PIL import Image
from safetensors.torch import save_file

from cbm_audit import InputError, load_model
from cbm_audit.inputs.images import list_images, load_image
from cbm_audit.inputs.readers import as_activations, as_labels

VALUES = np.arange(12, dtype=np.float32).reshape(4, 3)
TENSOR = torch.from_numpy(VALUES)
SAVERS = {
    "a.npy": lambda path: np.save(path, np.asfortranarray(VALUES)),
    "a.npz": lambda path: np.savez_compressed(path, activations=VALUES, other=VALUES[0]),
    "a.pt": lambda path: torch.save(TENSOR, path),
    "half.pt": lambda path: torch.save({"activations": TENSOR.half().requires_grad_()}, path),
    "bfloat.pt": lambda path: torch.save(torch.nn.Parameter(TENSOR.bfloat16()), path),
    "view.pt": lambda path: torch.save(torch.cat([TENSOR.T, TENSOR.T])[3:].T, path),
    "old.pt": lambda path: torch.save(TENSOR, path, _use_new_zipfile_serialization=False),
    "tensor.pkl": lambda path: path.write_bytes(pickle.dumps(TENSOR)),
    "numpy.pkl": lambda path: path.write_bytes(pickle.dumps(VALUES, 5)),
    "a.safetensors": lambda path: save_file({"x": TENSOR.bfloat16()}, path),
    "a.zarr": lambda path: zarr.save_array(path, VALUES),
    "a.csv": lambda path: np.savetxt(path, VALUES, delimiter=","),
}


@pytest.mark.parametrize("name", SAVERS)
def test_activation_files(tmp_path, name):
    SAVERS[name](tmp_path / name)
    np.testing.assert_array_equal(as_activations(tmp_path / name).values[:], VALUES)


IDS = ["é.jpg", "b.jpg", "c.jpg", "d.jpg"]
BY_ID = dict(zip(IDS, VALUES, strict=True))


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


SAVERS_WITH_IDS = {
    "dict.npy": lambda path: np.save(path, BY_ID),
    "dict.npz": lambda path: np.savez(path, **BY_ID),
    "dict.pkl": lambda path: path.write_bytes(pickle.dumps({name: row.tolist() for name, row in BY_ID.items()})),
    "batches.pt": lambda path: torch.save({name: torch.tensor(row[None]) for name, row in BY_ID.items()}, path),
    "objects.npz": lambda path: np.savez(path, activations=VALUES, ids=np.array(IDS, dtype=object)),
    "dict.h5": lambda path: save_hdf5(path, BY_ID),
    "a.hdf5": lambda path: save_hdf5(path, {"features": VALUES, "ids": IDS}),
    "a.parquet": lambda path: pd.DataFrame(VALUES, index=IDS).add_prefix("f").to_parquet(path),
    "lists.parquet": lambda path: pd.DataFrame({"file": IDS, "embedding": list(VALUES)}).to_parquet(path),
    "a.txt": lambda path: path.write_text("".join(f"{name} {a} {b} {c}\n" for name, (a, b, c) in BY_ID.items())),
}


@pytest.mark.parametrize("name", SAVERS_WITH_IDS)
def test_activation_files_with_ids(tmp_path, name):
    SAVERS_WITH_IDS[name](tmp_path / name)
    read = as_activations(tmp_path / name)
    np.testing.assert_equal(dict(zip(read.ids, read.values, strict=True)), BY_ID)


@pytest.mark.parametrize(("name", "package"), [("a.parquet", "pyarrow"), ("a.hdf5", "h5py")])
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, package):
    SAVERS_WITH_IDS[name](tmp_path / name)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=rf"{name}: reading it needs {package}.*cbm-audit\[formats\]"):
        as_activations(tmp_path / name)


def test_arrays_in_memory():
    for source in (dask.array.from_array(VALUES, chunks=(3, 2)), TENSOR, VALUES.tolist()):
        np.testing.assert_array_equal(as_activations(source).values, VALUES)
    with pytest.raises(InputError, match="Pool or flatten"):
        as_activations(np.zeros((2, 3, 4, 4)))


def test_vlg_annotation_folders(tmp_path):
    found = [[{"label": "a long-tail", "logit": 0.2, "box": []}, {"label": "Long tail.", "logit": 0.6, "box": []}]] + [
        []
    ] * 10
    found[10] = [{"label": "fur", "logit": 0.3, "box": []}]
    for number, detections in enumerate(found):
        (tmp_path / f"{number}.json").write_text(json.dumps([{"img_path": None}, *detections]))
    labels = as_labels(tmp_path, "surrogate", concepts=["Fur", "A long tail", "wings"])
    assert labels.values[[0, 2, 10]].tolist() == [[0, 0.6, 0], [0, 0, 0], [0.3, 0, 0]]
    (tmp_path / "4.json").unlink()
    with pytest.raises(InputError, match="4.json is missing"):
        as_labels(tmp_path, "surrogate")


class MakesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("save", [torch.save, lambda value, path: path.write_bytes(pickle.dumps(value))])
def test_a_class_outside_the_list_is_refused_by_name_and_not_run(tmp_path, save):
    save({"cavs": MakesAFile(tmp_path / "ran")}, tmp_path / "model.ckpt")
    with pytest.raises(InputError, match=r"model.ckpt: refused, because it names _?io\.open"):
        load_model(tmp_path / "model.ckpt")
    assert not (tmp_path / "ran").exists()


def test_object_arrays_go_through_the_list_of_allowed_classes(tmp_path):
    np.savez(tmp_path / "a.npz", activations=VALUES, ids=np.array([MakesAFile(tmp_path / "ran")] * 4))
    with pytest.raises(InputError, match="'ids': refused, because it names _?io.open"):
        as_activations(tmp_path / "a.npz")
    assert not (tmp_path / "ran").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_oversized_headers_are_refused_under_a_memory_cap(here):
    import zipfile

    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**7, 10**4)})
    (here / "a.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.writestr("activations.npy", header.getvalue())
    torch.save(torch.zeros(1).expand(10**7, 10**4), "a.pt")
    (here / "a.safetensors").write_bytes((2**50).to_bytes(8, "little") + b"{}")
    (here / "a.pkl").write_bytes(b"\x80\x04\x8e" + (2**40).to_bytes(8, "little") + b"x.")
    for name, side in (("big.png", 13_000), ("huge.png", 200_000)):
        Image.new("RGB", (1, 1)).save(name)
        content = bytearray((here / name).read_bytes())
        content[16:24] = struct.pack(">II", side, side)
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
        (here / name).write_bytes(content)
    program = """
import pathlib, resource
from cbm_audit import InputError
from cbm_audit.inputs.images import load_image
from cbm_audit.inputs.readers import as_activations
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28, used + 2**28))
for path in sorted(pathlib.Path().iterdir()):
    try:
        (load_image if path.suffix == ".png" else as_activations)(path)
    except InputError as error:
        print(path, isinstance(error.__cause__, MemoryError))
"""
    lines = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert lines == [f"{path.name} False" for path in sorted(here.iterdir())]


def test_images_are_read_as_a_viewer_shows_them(tmp_path):
    red, exif = Image.new("RGB", (4, 2), (255, 0, 0)), Image.Exif()
    exif[0x0112] = 6
    cases = {
        "grey.png": (Image.new("L", (4, 2), 100), (100, 100, 100)),
        "palette.gif": (red.convert("P"), (255, 0, 0)),
        "cmyk.JPG": (red.convert("CMYK"), (255, 0, 0)),
        "durchsichtig ü.png": (Image.new("RGBA", (4, 2), (0, 0, 0, 0)), (255, 255, 255)),
        "deep.png": (Image.fromarray(np.full((2, 4), 32896, dtype=np.uint16)), (128, 128, 128)),
    }
    for name, (image, colour) in cases.items():
        image.save(tmp_path / name)
        assert load_image(tmp_path / name).getpixel((0, 0)) == pytest.approx(colour, abs=2)
    red.save(tmp_path / "turned.jpg", exif=exif)
    assert load_image(tmp_path / "turned.jpg").size == (2, 4)
    for clutter in (".DS_Store", "._turned.jpg", "Thumbs.db"):
        (tmp_path / clutter).write_bytes(b"\0")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert list_images(tmp_path) == sorted([*cases, "turned.jpg"])
