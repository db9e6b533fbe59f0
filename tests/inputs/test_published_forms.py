"""Files in the forms of published ones, joined to the other inputs as an audit joins them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from scipy.stats import rankdata
from support.label_forms import FORMS, Table
from support.loading import loaded

from cbm_audit import InputError, audit
from cbm_audit.inputs.columns import as_groups
from cbm_audit.inputs.readers import as_activations, as_classes_or_logits, as_labels, as_scores, read_rows

TABLE = Table.random(1, complete=True)
ROWS = np.arange(len(TABLE.ids))
SCORES = 6 * TABLE.values + np.random.default_rng(0).normal(size=TABLE.values.shape)


def scores(ids=TABLE.ids, prefix=""):
    return pd.DataFrame(SCORES, pd.Index(ids, name="id"), TABLE.names).add_prefix(prefix)[::-1]


def assert_joined(truth, scored=None, ignore=(), **options):
    evidence = loaded(scores=scores() if scored is None else scored, truth=truth, reading={"ignore": ignore}, **options)
    np.testing.assert_array_equal(evidence.truth.table, TABLE.values[::-1])
    return evidence


@pytest.mark.parametrize("name", ["joined by '&'", "joined by ' '", "Label Studio CSV", "Hugging Face", "Koh et al."])
def test_a_good_model_passes_against_each_form(tmp_path, name):
    form = FORMS[name]
    form.write(TABLE, path := tmp_path / f"labels{form.suffix}")
    report = audit(scores=scores(prefix=form.prefix or ""), truth=path)
    assert report.concepts["verdict"].tolist() == ["faithful"] * len(TABLE.names)


def test_a_long_table_of_numbers_joins_by_id_and_by_position(tmp_path):
    lines = [f"{row + 1} {n + 1} {value:.0f} 3 1.5" for (row, n), value in np.ndenumerate(TABLE.values)]
    (tmp_path / "labels.txt").write_text("\n".join(lines))
    assert_joined(tmp_path / "labels.txt", scores(ROWS + 1))


@pytest.mark.parametrize("ids", [ROWS + 1, TABLE.ids])
def test_records_give_labels_and_classes_by_their_number_or_their_path(tmp_path, ids):
    records = [
        {"id": row + 1, "img_path": f"/kiln/{name}", "class_label": row % 3, "attribute_label": labels.tolist()}
        | {"attribute_certainty": [1] * 9}  # of more attributes than were kept
        for row, (name, labels) in enumerate(zip(TABLE.ids, TABLE.values, strict=True))
    ]
    (path := tmp_path / "test.pkl").write_bytes(pickle.dumps(records))
    assert assert_joined(path, scores(ids), classes=path).samples.codes.tolist() == (ROWS[::-1] % 3).tolist()


def listed(labels, value):
    return [name for name, label in zip(TABLE.names, labels, strict=True) if label == value]


@pytest.mark.parametrize("form", ["records", "parquet", "joined", "named"])
def test_lists_of_present_and_of_absent_concepts_leave_the_others_unknown(tmp_path, form):
    values = np.where(np.random.default_rng(0).random(TABLE.values.shape) < 0.3, np.nan, TABLE.values)
    columns = {"positive_attributes": [listed(row, 1) for row in values]}
    columns["negative_attributes"] = [listed(row, 0) for row in values]
    columns["positive_attributes"][0] = [f"{name.upper()}." for name in listed(values[0], 1)]
    table, path = pd.DataFrame({"image_id": TABLE.ids} | columns), tmp_path / "labels.json"
    if form == "named":
        cells = [[{"name": name, "present": bool(v)} for v in (1, 0) for name in listed(row, v)] for row in values]
        cells[0][0]["name"] = cells[0][0]["name"].upper()
        table = pd.DataFrame({"image_id": TABLE.ids, "concepts": cells})
    if form == "parquet":
        table.to_parquet(path := tmp_path / "labels.parquet")
    elif form == "joined":
        table.set_index("image_id").map(";".join).to_csv(path := tmp_path / "labels.csv")
    else:
        table.to_json(path, orient="records")
    np.testing.assert_array_equal(loaded(scores=scores(), truth=path).truth.table, values[::-1])


def test_a_concept_that_is_listed_as_present_and_as_absent_is_refused():
    table = pd.DataFrame({"id": ["a", "b"], "present": ["red;big", "big"], "absent": ["round", "red;big"]})
    with pytest.raises(InputError, match="row 1, column 'present': 'big' is in 'absent' too"):
        as_labels(table, "truth", binary=True)


def test_a_value_with_a_question_mark_is_unknown_and_not_absent():
    table = pd.DataFrame({"id": list("abcd"), "size": ["big", "big (?)", "small", "big"]})
    table["tags"] = ["red;round", "red?;round", "round", "red"]
    labels = as_labels(table, "truth", binary=True)
    assert labels.names == ["size=big", "size=small", "tags=red", "tags=round"]
    expected = [[1, 0, 1, 1], [np.nan, np.nan, np.nan, 1], [0, 1, 0, 1], [1, 0, 1, 0]]
    np.testing.assert_array_equal(labels.values, expected)
    assert any("'red?'" in note for note in labels.notes)
    evidence = loaded(np.eye(4), truth=table, reading={"label_codes": {"red?": "category"}})
    assert "tags=red?" in evidence.concepts


def test_words_for_present_and_absent_get_advice_that_works():
    table = pd.DataFrame(np.where(TABLE.values, "positive", "negative"), pd.Index(TABLE.ids, name="id"), TABLE.names)
    with pytest.raises(InputError, match="'negative', 'positive' were read as categories.*--label-code"):
        loaded(scores=scores(), truth=table)
    codes = {"label_codes": {"positive": "present", "negative": "absent"}}
    evidence = loaded(scores=scores(), truth=table, reading=codes)
    np.testing.assert_array_equal(evidence.truth.table, TABLE.values[::-1])


def test_a_file_name_that_fits_two_ids_joins_nothing():
    twice = [f"{folder}/a.jpg" for folder in ROWS]
    with pytest.raises(InputError, match="share no id"):
        loaded(scores=scores(twice), truth=TABLE.wide()[:1].set_axis(["a.jpg"]))


def test_an_ignored_image_column_still_names_the_rows(tmp_path):
    FORMS["Hugging Face"].write(TABLE, tmp_path / "test.parquet")
    assert_joined(tmp_path / "test.parquet", scores(prefix="tags="), ignore=["image", "boxes"])


def test_messages_and_ignore_number_columns_alike(tmp_path):
    boxes = np.random.default_rng(0).integers(5, 300, (len(ROWS), 4))
    table = pd.DataFrame(np.column_stack([TABLE.ids, ["jug"] * len(ROWS), boxes, TABLE.values.astype(int)]))
    table.to_csv(path := tmp_path / "attributes.txt", sep=" ", header=False, index=False)
    with pytest.raises(InputError, match="column '5': .* is not a true label"):
        assert_joined(path, ignore=list("1234"))
    assert_joined(path, ignore=list("12345"))
    assert_joined(path, ignore=list("012345"))


def test_a_photos_number_is_no_score_and_other_whole_numbers_are_named():
    read = as_scores(scores().assign(imagenum=ROWS % 3 + 1, age=ROWS % 7 + 30))
    assert read.names == [*TABLE.names, "age"]
    assert "'age' are whole numbers" in read.notes[0]
    assert "'imagenum' (a counter)" in read.notes[1]


def test_frames_of_other_libraries_keep_their_names():
    import pyarrow as pa

    reordered = TABLE.wide().astype(float).iloc[::-1, ::-1].reset_index(drop=True)
    assert_joined(pa.Table.from_pandas(reordered))
    assert_joined(reordered.to_records(index=False))
    polars = pytest.importorskip("polars")
    assert_joined(polars.from_pandas(reordered))
    assert_joined(polars.from_pandas(TABLE.tags(list)).lazy(), scores(prefix="tags="))


def test_integer_tensors_keep_every_digit():
    groups = 900_000_000 + ROWS // 2
    assert as_groups(torch.from_numpy(groups)).values.tolist() == list(map(str, groups))
    np.testing.assert_array_equal(as_scores(torch.from_numpy(groups).int()).values[:, 0], groups)


def test_a_folder_of_vectors_joins_by_its_file_names(tmp_path):
    for name, row in zip(TABLE.ids, TABLE.values, strict=True):
        np.save(tmp_path / name.replace(".jpg", "_attr_labels.npy"), row)
    assert_joined(tmp_path)
    np.save(tmp_path / "shard.npy", TABLE.values)
    with pytest.raises(InputError, match="shard.npy: holds no single vector"):
        assert_joined(tmp_path)


def test_a_folder_that_cant_be_read_says_why(tmp_path):
    with pytest.raises(InputError, match="is a folder, but no Zarr store"):
        as_activations(tmp_path)
    for part in ("train", "test"):
        pd.DataFrame(SCORES).add_prefix("f").to_parquet(tmp_path / f"{part}-00000.parquet")
    with pytest.raises(InputError, match="no ids and no one order"):
        as_activations(tmp_path)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "in memory", "torch"])
def test_sparse_scores_stay_sparse(tmp_path, form):
    codes = np.where(SCORES > 1, SCORES, 0)
    source = {"in memory": sparse.csr_matrix(codes), "torch": torch.from_numpy(codes).to_sparse()}.get(form)
    if source is None:
        sparse.save_npz(source := tmp_path / "codes.npz", sparse.csr_array(codes).asformat(form))
    read = as_scores(source)
    assert (type(read.values), read.is_unread) == (sparse.csr_array, True)
    np.testing.assert_array_equal(read_rows(read, np.array([5, 2, 5]), "scores").values, codes[[5, 2, 5]])
    np.testing.assert_array_equal(loaded(scores=source, truth=TABLE.values).scores.values, codes)
    np.testing.assert_array_equal(as_activations(source).values[3:9], codes[3:9])


def test_sparse_activations_give_the_audit_of_dense_ones():
    codes = np.where(SCORES > 1, SCORES, 0)
    given = {"truth": TABLE.values, "model": np.eye(codes.shape[1]), "classes": ROWS % 2}
    pd.testing.assert_frame_equal(audit(sparse.csr_array(codes), **given).concepts, audit(codes, **given).concepts)


def test_a_damaged_sparse_file_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", format="csc", shape=[2, 1], data=[1.0], indices=[10**6], indptr=[0, 1])
    with pytest.raises(InputError, match="a.npz: can't be read"):
        as_scores(tmp_path / "a.npz")


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("ids", ["none", "names", "numbers"])
@pytest.mark.parametrize("count", [1, 4])
def test_ranks_are_scores(tmp_path, ids, start, count):
    ranks = rankdata(SCORES[np.argsort(SCORES[:, 0]), :count], axis=0).astype(int) - 1 + start  # the first counts rows
    table = pd.DataFrame(ranks, columns=TABLE.names[:count])
    table = table if ids == "none" else table.assign(id=TABLE.ids if ids == "names" else ROWS + 1)
    table.to_csv(tmp_path / "ranks.csv", index=False)
    np.testing.assert_array_equal(as_scores(tmp_path / "ranks.csv").values, ranks)
    np.testing.assert_array_equal(as_labels(tmp_path / "ranks.csv", "surrogate").values, ranks)


def test_logits_without_names_stay_without_them(tmp_path):
    pd.DataFrame(SCORES).assign(id=TABLE.ids).to_csv(tmp_path / "numbered.csv", index=False)
    pd.DataFrame(SCORES, TABLE.ids).to_csv(tmp_path / "bare.csv", header=False)
    in_one_column = pd.DataFrame({"id": TABLE.ids, "logits": list(SCORES)})
    for source in (SCORES, tmp_path / "numbered.csv", tmp_path / "bare.csv", in_one_column):
        logits = as_classes_or_logits(source, "predictions")
        assert (logits.names, logits.values.shape) == (None, SCORES.shape)
