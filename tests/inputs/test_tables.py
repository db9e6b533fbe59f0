import gzip
import random

import numpy as np
import pandas as pd
import pytest

from cbm_audit import InputError
from cbm_audit.inputs.columns import as_classes, as_split
from cbm_audit.inputs.readers import as_activations, as_labels
from cbm_audit.inputs.tables import parsing
from cbm_audit.inputs.tables.text import MAX_BYTES, read_text
from cbm_audit.storage.csv_files import write_csv

CLEAN = "id,café,score\na.jpg,1,0.25\nb.jpg,0,1.5\nc.jpg,,2\n"
EXPECTED = [[1, 0.25], [0, 1.5], [np.nan, 2]]
SAME = {
    "clean": CLEAN.encode(),
    "semicolons and decimal commas": "id;café;score\na.jpg;1,0;0,25\nb.jpg;0,0;1,5\nc.jpg;;2\n".encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "CRLF and blank rows": CLEAN.replace("\n", "\r\n\r\n,,\r\n").encode(),
    "UTF-16, big end first": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode()),
    "spaces": "id  café score\na.jpg 1  0.25\nb.jpg 0 1.5 \nc.jpg NA 2\n".encode(),
    "count line and no heading for ids": "3\ncafé score \na.jpg  1 0.25\nb.jpg 0 1.5\nc.jpg NA 2\n".encode(),
    "R's write.table": '"café" "score"\n"a.jpg" 1 0.25\n"b.jpg" 0 1.5\n"c.jpg" NA 2\n'.encode(),
    "comment as header": f"# made today\n# {CLEAN}# end\n".encode(),
    "bars and a legend": "|| id || café | score ||\n|| a.jpg || 1 | 0.25 ||\n|| b.jpg || 0 | 1.5 ||\n"
    "|| c.jpg ||  | 2 ||\n\nKey:\n 1 - seen\n".encode(),
    "another name for ids": CLEAN.replace("id,", "photo,").encode(),
    "blank rows under another name for ids": CLEAN.replace("id,", "photo,").replace("\n", "\n,,\n").encode(),
    "a row of totals": f"{CLEAN}Total,1,3.75\n".encode(),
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
    text = "path,split,label,granules\na,train,Cat,nil\nb,VAL,cat,Round\nc,,cat,round.\nd,test,NA,\n"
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
        ("id,a\nx,1\ny,-1\nz,0\n", "line 3, column 'a': -1 may mean absent or unknown"),
        ("id,a\nx,1\ny,0.4\n", "line 3, column 'a': 0.4 is not a true label"),
        ("id,a\nx,1\ny,o\n", "line 3, column 'a': 'o' is not a number"),
        ("id,a\nx,yes\ny,no\nz,maybe\n", "line 4, column 'a': 'maybe'"),
        ("id,a\nx,1\n,0\n", "line 3: has no id"),
        ("id,a,A\nx,1,0\n", "'a' appears twice"),
        ("id,a,b\nx,1,0\ny,1,0\nz,1\n", "line 4: has 2 cells where the header has 3"),
        ("id,a\n", "no rows of data"),
        ("item,a\n" + "".join(f"{7 * row % 20},1\n" for row in range(20)), "'item' looks like ids"),
        ("id,a\nx,1\ny,-1\nz,\n", "line 3, column 'a': -1 may mean absent or unknown"),
        ('id,a\nx,1\ny,"0\nz,1\n', "line 3: a quotation mark is never closed"),
        ('id,a,b\n"x\n1",1,0\ny,1,o\n', "line 4, column 'b'"),
        ('id,a,b\nx,1,0\n"y,1",0\n', "line 3: has 2 cells"),
        ("id,a\nx,1\ny,0\nz,1 0\n", "line 4, column 'a': '1 0' is not a number"),
        ("id,a\nx,yes\ny,no\nz,yes/no\n", "line 4, column 'a': 'yes/no' is not a number"),
        ("0.5 73.1 12\n99.2 3.4 50\n", "line 1, column '0': 0.5 is not a true label"),
        ('{"x": [1, 0]}', "is JSON, but no list of records"),
        ("MATLAB 5.0 MAT-file", "is a MATLAB file, a format that isn't read"),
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
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="1 GiB limit"):
        as_labels(tmp_path / "big.csv", "truth")


def test_formulas_are_written_as_text_and_read_back(tmp_path):
    write_csv(pd.DataFrame({"id": ["=1+1", "@x"], "-a": [-0.5, np.nan]}), tmp_path / "t.csv")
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
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3))).assign(item=range(20))
    with pytest.raises(InputError, match="'item' looks like ids"):
        as_activations(table)


def scores(path):
    return as_labels(path, "surrogate")


@pytest.mark.parametrize("form", [form for form in SAME if "words" not in form])
def test_a_large_table_is_read_like_a_small_one(tmp_path, monkeypatch, form):
    monkeypatch.setattr(parsing, "LARGE_CELLS", 0)
    test_every_form_reads_as_the_clean_file(tmp_path, form)


@pytest.mark.parametrize(("cell", "expected"), [("?", np.nan), ("50%", 0.5), ("", np.nan)])
def test_a_large_table_may_turn_untidy_late(tmp_path, monkeypatch, cell, expected):
    monkeypatch.setattr(parsing, "LARGE_CELLS", 0)
    labels = read(tmp_path, "id,a\n" + "".join(f"{row:03},0.25\n" for row in range(99)) + f"099,{cell}\n", scores)
    assert labels.ids[7] == "007"
    np.testing.assert_array_equal(labels.values[-2:, 0], [0.25, expected])


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
@pytest.mark.parametrize("header", ["", "a b c", "a,b,c", "Scores of my own model"])
def test_savetxt(tmp_path, delimiter, header):
    values = np.array([[0, 1, 0.5], [1, 1, 0.25], [0, 0, 1]])
    header = header.replace(" ", delimiter) if header == "a b c" else header
    np.savetxt(tmp_path / "t.txt", values, delimiter=delimiter, header=header)
    labels = scores(tmp_path / "t.txt")
    assert labels.names == (["a", "b", "c"] if header.startswith("a") else None)
    np.testing.assert_array_equal(labels.values, values)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("photo,ground\na.jpg,path\nb.jpg,road\n", ["ground=path", "ground=road"]),
        ("item,kind,wet\na.jpg,image,1\nb.jpg,image,0\n", ["kind=image", "wet"]),
        ("Labels, round 2\nid,ground\na,path\nb,path\n", ["ground=path"]),
        ("a.jpg,1,0\nb.jpg,0,1\n", None),
        ("cat,1,0\ndog,0,1\n", None),
        ("1,,\n0,1,1\n", None),
        ("True,False\nFalse,False\n", None),
        ("Name,Ann\nDate,today\nid,wet\na,1\nb,0\n", ["wet"]),
        ("id,garden path\na,paved\nb,paved\n", ["garden path=paved"]),
    ],
)
def test_a_sample_is_never_the_header(tmp_path, text, names):
    labels = read(tmp_path, text)
    assert (len(labels.values), labels.names) == (2, names)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cat\ndog\ncat\n", ["cat", "dog", "cat"]),
        ("bird name\nblue jay\nred kite\n", ["blue jay", "red kite"]),
        ("cell type\ntype 1\ntype 2\ntype 1\n", ["type 1", "type 2", "type 1"]),
        ("0.000000000000000000e+00\n1.200000000000000000e+01\n", ["0", "12"]),
        ("img1,cat\nimg2,dog\nimg3,cat\n", ["cat", "dog", "cat"]),
        ("a.jpg 3\nb.jpg 0\n", ["3", "0"]),
    ],
)
def test_class_files(tmp_path, text, expected):
    assert read(tmp_path, text, as_classes).values.tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('id,a\nx,0.5\ny,"1,234"\n', "line 3, column 'a': the ',' in '1,234' may mark decimals or thousands"),
        ('id,a,b\nx,0.5,"1,234"\n', "may mark decimals or thousands"),
        ('id,a\nx,987\ny,"1,234"\n', "may mark decimals or thousands"),
        ("id;a\nx;0,5\ny;1.234\n", "may mark decimals or thousands"),
        ("id,a\nx,0\ny,1\nz,99\n", "line 4, column 'a': 99 stands among labels"),
        ("id,a\n" + "".join(f"x{row},({row}.5)\n" for row in range(20)), "is not a number"),
        ("0.5,0.1,O.7\n0.2,0.3,0.4\n", "line 1, column '2': 'O.7' is not a number"),
        ("id,a\nx,0\ny,0\nz,99\n", "99 stands among labels"),
        ("id,a\nx,1\ny,-1\nz,99\n", "99 stands among"),
        ("id,a\nx,0.2\ny,0.7\nz,-999\n", "-999 stands among far smaller numbers"),
    ],
)
def test_a_number_that_could_mean_two_things_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, scores)


def test_three_decimals_after_a_comma_are_decimals_among_their_like(tmp_path):
    assert read(tmp_path, "id;a\nx;0,125\ny;1,234\nz;12\n", scores).values[:, 0].tolist() == [0.125, 1.234, 12]


def test_one_column_of_decimal_commas_is_not_two(tmp_path):
    assert read(tmp_path, "score\n0,5\n0,25\n1\n", scores).values.tolist() == [[0.5], [0.25], [1]]


@pytest.mark.parametrize("encoding", ["mac_roman", "cp1250"])
@pytest.mark.parametrize("padding", ["", "\n"])
def test_another_code_page_spoils_only_its_own_letters(tmp_path, encoding, padding):
    (tmp_path / "t.csv").write_bytes(f"id,Größe,é\na,1,0\nb,0,1\n{padding}".encode(encoding))
    labels = scores(tmp_path / "t.csv")
    assert (labels.ids, labels.names[0][:2], labels.values.tolist()) == (["a", "b"], "Gr", [[1, 0], [0, 1]])


def test_text_in_a_listed_encoding_is_read_whatever_it_says(tmp_path):
    rng = random.Random(0)
    cases = [("id,rim\xa0é\xa0cm\n", "cp1252"), ("id,Ø\xa0cm,é\n", "cp1252")]
    for letters in ["красый", "鸟の色한", "🐦✓✗●", "±µ°½²", "ماءשלום", "–—“”…\xa0"] * 20:
        cells = ["".join(rng.choices(letters + "abXY ", k=rng.randint(1, 8))) for _ in range(rng.randint(1, 9))]
        cases.append((",".join(cells), rng.choice(["utf-8", "utf-8", "utf-16"])))
    for text, encoding in cases:
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "t.csv") == text


def test_utf16_without_its_mark_is_refused(tmp_path):
    (tmp_path / "t.csv").write_bytes(CLEAN.encode("utf-16-le"))
    with pytest.raises(InputError, match="t.csv: isn't text in .* UTF-16 with a byte-order mark"):
        scores(tmp_path / "t.csv")


def test_a_gzipped_table_has_the_same_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("cbm_audit.inputs.tables.text.MAX_BYTES", 1000)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"0,1\n" * 1000))
    with pytest.raises(InputError, match="limit for tables, once unpacked"):
        scores(tmp_path / "t.csv.gz")


def test_only_one_and_minus_one_are_present_and_absent(tmp_path):
    for labels in (read(tmp_path, "id,a,b\nx,1,-1\ny,-1,-1\n"), as_labels([[1, -1], [-1, -1]], "truth", binary=True)):
        assert labels.values.tolist() == [[1, 0], [0, 0]]
        assert "-1 was read as absent" in labels.notes[0]


def test_all_problems_are_reported_at_once(tmp_path):
    with pytest.raises(InputError, match=r"(?s)column 'c': 'o'.*column 'a': -1.*Likewise at line 4, column 'b'"):
        read(tmp_path, "id,a,b,c\nx,1,0,1\ny,-1,1,o\nz,0,-1,0\n")
