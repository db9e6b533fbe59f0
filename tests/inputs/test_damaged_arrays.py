"""Arrays, archives and images that a library would read wrongly without complaint."""

import io
import tarfile
import tracemalloc

import h5py
import numpy as np
import pytest
import torch
import zarr
from PIL import Image

from cbm_audit import InputError
from cbm_audit.inputs.images import load_image
from cbm_audit.inputs.readers import as_activations
from cbm_audit.storage.downloads import unpack

VALUES = np.arange(1, 151, dtype=np.float32).reshape(50, 3)


@pytest.mark.parametrize(("chunks", "written"), [((8, 3), 30), (None, 0)])
def test_unwritten_hdf5_rows(tmp_path, chunks, written):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("features", VALUES.shape, "f4", chunks=chunks)[:written] = VALUES[:written]
    with pytest.raises(InputError, match="a.h5: .*'/features' was never written"):
        as_activations(path)
    with h5py.File(path, "a") as file:
        file["features"][:] = VALUES
    np.testing.assert_array_equal(as_activations(path).values, VALUES)


def test_a_missing_source_of_a_virtual_dataset(tmp_path):
    layout = h5py.VirtualLayout(VALUES.shape, "f4")
    for part, rows in enumerate((slice(0, 25), slice(25, 50))):
        with h5py.File(tmp_path / f"part{part}.h5", "w") as file:
            file["x"] = VALUES[rows]
        layout[rows] = h5py.VirtualSource(f"part{part}.h5", "x", (25, 3))
        with h5py.File(tmp_path / f"{part + 1} of 2.h5", "w") as file:
            file.create_virtual_dataset("features", layout)
    np.testing.assert_array_equal(as_activations(tmp_path / "2 of 2.h5").values, VALUES)
    with pytest.raises(InputError, match="has no source"):
        as_activations(tmp_path / "1 of 2.h5")
    (tmp_path / "part1.h5").unlink()
    with pytest.raises(InputError, match="takes rows from part1.h5, which is missing"):
        as_activations(tmp_path / "2 of 2.h5")


@pytest.mark.parametrize("index", ["start", "end"])
def test_missing_chunks_inside_a_zarr_shard(tmp_path, index):
    shards = {"shape": (32, 3), "index_location": index}
    array = zarr.create_array(tmp_path / "a.zarr", shape=VALUES.shape, dtype="f4", chunks=(8, 3), shards=shards)
    array[:40] = VALUES[:40]
    with pytest.raises(InputError, match="2 of its 7 Zarr chunks are missing"):
        as_activations(tmp_path / "a.zarr")
    array[40:] = VALUES[40:]
    np.testing.assert_array_equal(as_activations(tmp_path / "a.zarr").values[:], VALUES)


def test_views_of_one_bfloat16_tensor_are_converted_once(tmp_path):
    whole = torch.rand(200, 500).bfloat16()
    torch.save({f"{row}.jpg": vector for row, vector in enumerate(whole)}, tmp_path / "a.pt")
    tracemalloc.start()
    values = as_activations(tmp_path / "a.pt").values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(values, whole.float())
    assert peak < 20 * values.nbytes  # a copy for each row is 200 times


GREYS = (10 * np.arange(24, dtype=np.uint8)).reshape(4, 6)


@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "CMYK", "I;16"])
def test_a_turned_tiff_is_not_scrambled(tmp_path, mode):
    image = Image.fromarray(GREYS.astype(np.uint16) * 257) if mode == "I;16" else Image.fromarray(GREYS).convert(mode)
    image.save(tmp_path / "a.tif", tiffinfo={274: 6})
    np.testing.assert_array_equal(np.asarray(load_image(tmp_path / "a.tif"))[..., 0], np.rot90(GREYS, -1))


def test_a_32_bit_tiff_of_bytes_is_not_black(tmp_path):
    Image.fromarray(GREYS.astype(np.int32)).save(tmp_path / "a.tif")
    np.testing.assert_array_equal(np.asarray(load_image(tmp_path / "a.tif"))[..., 0], GREYS)


def test_a_tiff_may_have_a_preview_but_no_second_page(tmp_path):
    image = Image.fromarray(GREYS)
    image.save(tmp_path / "preview.tif", save_all=True, append_images=[image.resize((3, 2))])
    np.testing.assert_array_equal(np.asarray(load_image(tmp_path / "preview.tif"))[..., 0], GREYS)
    image.save(tmp_path / "stack.tif", save_all=True, append_images=[image, image])
    with pytest.raises(InputError, match="stack.tif: has 3 pages"):
        load_image(tmp_path / "stack.tif")


def archive(path, name, link=None):
    with tarfile.open(path, "w:gz") as tar:
        first, second = tarfile.TarInfo("birds/a.txt"), tarfile.TarInfo(name)
        first.size = 4
        tar.addfile(first, io.BytesIO(b"wren"))
        if link:
            second.type, second.linkname = tarfile.SYMTYPE, link
        tar.addfile(second)
    return path


def test_archives_unpack_without_the_filter_that_python_3_11_2_lacks(tmp_path, monkeypatch):
    for method in ("extract", "extractall"):
        monkeypatch.delattr(tarfile.TarFile, method)
    unpack(archive(tmp_path / "a.tgz", "birds/b.txt", link="a.txt"), tmp_path / "out")
    assert [file.read_text() for file in sorted((tmp_path / "out/birds").iterdir())] == ["wren", "wren"]


@pytest.mark.parametrize(("name", "link"), [("../beside.txt", None), ("birds/b.txt", "../../a.tgz")])
def test_nothing_in_an_archive_leaves_its_folder(tmp_path, name, link):
    with pytest.raises(InputError, match="a.tgz: can't be read"):
        unpack(archive(tmp_path / "a.tgz", name, link), tmp_path / "out")
    assert [file.name for file in tmp_path.iterdir()] == ["a.tgz"]
