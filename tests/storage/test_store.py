import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support.damage import CHUNK_DAMAGE

from cbm_audit import InputError, audit, domain_divergence
from cbm_audit.storage.store import open_store
from cbm_audit.storage.store_writer import StoreWriter

VALUES = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)


def write(path, identity="one", values=VALUES, fail_at=None, shard=None):
    """Returns the first rows of the chunks that had to be computed."""
    computed = []

    def compute(todo):
        for rows in todo:
            if rows.start == fail_at:
                raise OSError(28, "No space left on device")
            computed.append(rows.start)
            yield values[rows]

    writer = StoreWriter(path, identity, [f"i{row}" for row in range(len(values))], 16)
    writer.write_shard(compute, *shard) if shard else writer.write(compute)
    return computed


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.data(),
    st.integers(1, 9),
    st.lists(st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1), min_size=1, max_size=12, unique=True),
)
@pytest.mark.slow
def test_round_trip_with_a_digest_that_ignores_chunking(data, chunk_rows, ids):
    values = data.draw(arrays(np.float32, (len(ids), 3), elements=st.floats(width=32, allow_infinity=False)))
    with tempfile.TemporaryDirectory() as folder:
        stores = [
            StoreWriter(Path(folder) / f"{rows}x.zarr", "a", ids, rows).write_array(values)
            for rows in (chunk_rows, 100)
        ]
        np.testing.assert_array_equal(stores[0].read(), values)
        assert stores[0].ids == ids
        assert stores[0].attributes["digest"] == stores[1].attributes["digest"]


def test_plain_zarr_opens_a_store_and_all_zero_chunks_are_written(tmp_path):
    write(tmp_path / "a.zarr", values=0 * VALUES)
    group = zarr.open_group(tmp_path / "a.zarr", mode="r")
    assert group["values"].nchunks_initialized == 4
    assert group["ids"][:2].tolist() == ["i0", "i1"]
    assert group.attrs["format_version"] == 1


@pytest.mark.parametrize("damage", CHUNK_DAMAGE)
@pytest.mark.parametrize("chunk", [1, 3])
def test_a_damaged_chunk_is_refused_by_every_reader_and_mended_alone(tmp_path, damage, chunk):
    path = tmp_path / "a.zarr"
    write(path)
    damage(path / "values" / f"c.{chunk}.0")
    for read in (
        lambda: open_store(path).read(),
        lambda: audit(path),
        lambda: domain_divergence(VALUES, path),
        lambda: audit(VALUES, surrogate=path),
    ):
        with pytest.raises(InputError, match=r"a\.zarr.*(missing|damaged)"):
            read()
    with pytest.raises(InputError, match="missing|can't be read"):
        audit(zarr.open_array(path / "values", mode="r"))
    assert write(path) == [16 * chunk]
    np.testing.assert_array_equal(open_store(path).read(), VALUES)


@pytest.mark.parametrize("file", ["zarr.json", "ids/c.0", "ids/zarr.json", "values/zarr.json"])
def test_damaged_metadata_is_refused_and_mended(tmp_path, file):
    path = tmp_path / "a.zarr"
    write(path)
    (path / file).write_bytes(b"{")
    with pytest.raises(InputError, match=r"a\.zarr"):
        audit(path)
    assert len(write(path)) == (4 if file == "values/zarr.json" else 0)
    np.testing.assert_array_equal(open_store(path).read(), VALUES)


@pytest.mark.parametrize(("old", "new"), [("50,", "40,"), ('"little"', '"big"'), ('"float32"', '"int32"')])
def test_an_edited_layout_is_refused_and_never_sealed(tmp_path, old, new):
    path = tmp_path / "a.zarr"
    write(path)
    layout = path / "values/zarr.json"
    layout.write_text(layout.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match="metadata is damaged"):
        open_store(path)
    write(path)
    np.testing.assert_array_equal(open_store(path).read(), VALUES)


def test_a_chunk_in_the_wrong_place_is_found(tmp_path):
    path = tmp_path / "a.zarr"
    write(path)
    shutil.copy(path / "values/c.0.0", path / "values/c.1.0")
    with pytest.raises(InputError, match="aren't the ones"):
        open_store(path).verify()
    write(path)
    np.testing.assert_array_equal(open_store(path).read(), VALUES)


def test_a_failed_write_keeps_the_old_store_and_its_own_finished_chunks(tmp_path):
    path = tmp_path / "a.zarr"
    write(path)
    with pytest.raises(OSError, match="No space"):
        write(path, "two", VALUES + 1, fail_at=32)
    np.testing.assert_array_equal(open_store(path).read(), VALUES)
    assert write(path, "two", VALUES + 1) == [32, 48]
    np.testing.assert_array_equal(open_store(path).read(), VALUES + 1)
    assert write(path) == []  # undoing the change
    np.testing.assert_array_equal(open_store(path).read(), VALUES)


def test_shards_split_the_chunks_and_no_store_appears_before_the_end(tmp_path):
    path = tmp_path / "a.zarr"
    assert [write(path, shard=(shard, 2)) for shard in (1, 0)] == [[16, 48], [0, 32]]
    assert not path.exists()
    assert write(path) == []
    np.testing.assert_array_equal(open_store(path).read(), VALUES)


def test_a_later_format_asks_for_an_upgrade_and_is_left_alone(tmp_path):
    path = tmp_path / "a.zarr"
    write(path)
    group = json.loads((path / "zarr.json").read_text())
    group["attributes"]["format_version"] = 99
    (path / "zarr.json").write_text(json.dumps(group))
    for use in (open_store, write):
        with pytest.raises(InputError, match="Upgrade"):
            use(path)
    assert json.loads((path / "zarr.json").read_text()) == group


@pytest.mark.slow
def test_a_damaged_chunk_gives_one_error_and_no_complaints_at_exit(tmp_path):
    path, values = tmp_path / "many.zarr", np.random.default_rng(0).random((4000, 64))
    StoreWriter(path, "a", [str(row) for row in range(4000)], 10).write_array(values)
    (path / "values/c.0.0").write_bytes(b"damaged")
    arguments = ["check", "--activations", str(path), "--out", str(tmp_path / "out")]
    done = subprocess.run([sys.executable, "-m", "cbm_audit", *arguments], capture_output=True, text=True)
    assert done.returncode == 2
    assert ["chunk values/c.0.0 is damaged" in line for line in done.stderr.splitlines()] == [True]


def test_what_somebody_put_in_a_stores_place_is_never_deleted(tmp_path):
    path = tmp_path / "a.zarr"
    for note in ("first", "second"):
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir()
        (path / "notes.txt").write_text(note)
        StoreWriter(path, "a", ["x"], 1).write_array(np.ones((1, 2)))
    assert sorted(file.read_text() for file in tmp_path.rglob("notes.txt")) == ["first", "second"]
