import numpy as np
import pandas as pd
import pytest

from cbm_audit import InputError
from cbm_audit.io import tables
from cbm_audit.io.inputs import as_activations, as_classes, as_labels, as_split

CLEAN = "id,café,score\na.jpg,1,0.25\nb.jpg,0,1.5\nc.jpg,,2\n"
EXPECTED = [[1, 0.25], [0, 1.5], [np.nan, 2]]
SAME = {
    "clean": CLEAN.encode(),
    "semicolons and decimal commas": "id;café;score\na.jpg;1,0;0,25\nb.jpg;0,0;1,5\nc.jpg;;2\n".encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without BOM": CLEAN.encode("utf-16-le"),
    "cp1252": CLEAN.encode("cp1252"),
    "CRLF and blank rows": CLEAN.replace("\n", "\r\n\r\n,,\r\n").encode(),
    "title": f"Labels, round 2\n\n{CLEAN}".encode(),
    "padded title": f"Labels,,\n{CLEAN}".encode(),
    "Excel's hint": f"sep=;\n{CLEAN.replace(',', ';')}".encode(),
    "unnamed ids": CLEAN.replace("id,", ",").encode(),
    "index beside ids": ",Path,café,score\n0,a.jpg,1,0.25\n1,b.jpg,0,1.5\n2,c.jpg,NA,2\n".encode(),
    "words and spaces": " id , café ,score,\n a.jpg , YES ,25%,\nb.jpg,false,1.5,\nc.jpg,?,2,\n".encode(),
}


@pytest.mark.parametrize("form", [*SAME, "xlsx"])
def test_every_form_reads_as_the_clean_file(tmp_path, form):
    path = tmp_path / "labels"
    if form == "xlsx":
        table = pd.DataFrame(EXPECTED, columns=["café", "score"]).assign(id=["a.jpg", "b.jpg", "c.jpg"])
        table.to_excel(path := tmp_path / "labels.xlsx", startrow=2, index=False)
    else:
        path.write_bytes(SAME[form])
    labels = as_labels(path, "surrogate")
    assert (labels.ids, labels.names) == (["a.jpg", "b.jpg", "c.jpg"], ["café", "score"])
    np.testing.assert_array_equal(labels.values, EXPECTED)


def read(tmp_path, text, reader=lambda path: as_labels(path, "truth", binary=True)):
    (tmp_path / "t.csv").write_text(text)
    return reader(tmp_path / "t.csv")


def test_one_table_serves_as_truth_classes_and_split(tmp_path):
    text = "path,split,label,granules\na,train,Cat,nil\nb,VAL,cat,Round\nc,,cat,round\nd,test,NA,\n"
    labels = read(tmp_path, text)
    assert [name.lower() for name in labels.names] == ["granules=nil", "granules=round"]
    np.testing.assert_array_equal(labels.values, [[1, 0], [0, 1], [0, 1], [np.nan] * 2])
    assert read(tmp_path, text, as_classes).values.tolist() == ["cat", "cat", "cat", None]
    assert read(tmp_path, text, as_split).values.tolist() == ["train", "test", None, "test"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("a,b\n1,0\n,\n0,1\n", [1, np.nan, 0]), ("a\n1\n\n0\n", [1, np.nan, 0]), ("1,1\n0,1\n", [1, 0])],
)
def test_without_ids_every_row_keeps_its_place(tmp_path, text, expected):
    np.testing.assert_array_equal(read(tmp_path, text).values[:, 0], expected)


def test_a_concept_may_be_named_like_an_id_column(tmp_path):
    assert read(tmp_path, "id,image,path,sky\na,a.jpg,1,0\nb,b.jpg,0,1\n").names == ["path", "sky"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a\nx,1\nx,0\n", "line 3: duplicate id 'x', also at line 2"),
        ("id,a\nx,1\ny,-1\n", "line 3, column 'a': -1 may mean absent or unknown"),
        ("id,a\nx,1\ny,0.4\n", "line 3, column 'a': 0.4 is not a true label"),
        ("id,a\nx,1\ny,o\n", "line 3, column 'a': 'o' is not a number"),
        ("id,a\nx,yes\ny,no\nz,maybe\n", "line 4, column 'a': 'maybe'"),
        ("id,a\nx,1\n,0\n", "line 3: has no id"),
        ("id,a,A\nx,1,0\n", "'a' appears twice"),
        ("id,a,b\nx,1,0\ny,1,0\nz,1\n", "line 4: has 2 cells where the header has 3"),
        ("id,a\n", "no rows of data"),
        ("image_id,a\n" + "".join(f"{row},1\n" for row in range(20)), "'image_id' looks like ids"),
    ],
)
def test_errors_name_the_file_the_place_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read(tmp_path, text)


def test_nan_activations_name_their_row(tmp_path):
    with pytest.raises(InputError, match=r"t.csv, line 3 \(id 'y'\): holds NaN"):
        read(tmp_path, "id,f0,f1\nx,1,2\ny,,3\n", as_activations)


def test_an_oversized_table_is_refused_unread(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(tables.MAX_BYTES + 1)
    with pytest.raises(InputError, match="1 GiB limit"):
        as_labels(tmp_path / "big.csv", "truth")


def test_formulas_are_written_as_text_and_read_back(tmp_path):
    tables.write_csv(pd.DataFrame({"id": ["=1+1", "@x"], "-a": [-0.5, np.nan]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "id,'-a\n'=1+1,-0.5\n'@x,\n"
    labels = as_labels(tmp_path / "t.csv", "surrogate")
    assert (labels.ids, labels.names) == (["=1+1", "@x"], ["-a"])


def test_present_and_absent_are_labels_unless_other_words_join_them():
    labels = as_labels(
        pd.DataFrame({"fur": ["Present", "absent", ""], "tail": ["present", "absent", "short"]}), "truth"
    )
    assert labels.names == ["fur", "tail=absent", "tail=present", "tail=short"]
    np.testing.assert_array_equal(labels.values[:, 0], [1, 0, np.nan])


def test_a_column_of_row_numbers_is_no_activation():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3))).assign(image_id=range(20))
    with pytest.raises(InputError, match="'image_id' looks like ids"):
        as_activations(table)
