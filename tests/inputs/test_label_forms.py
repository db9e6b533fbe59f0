"""Labels in lists, long tables, records and codes."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from support.label_forms import FORMS, Table

from cbm_audit import InputError
from cbm_audit.cli.options import how_to_read
from cbm_audit.datasets.folder import Folder
from cbm_audit.inputs.columns import as_classes
from cbm_audit.inputs.raters import as_ratings
from cbm_audit.inputs.readers import as_labels, as_scores, read_rows
from cbm_audit.inputs.reading import reading_data, reading_sentence
from cbm_audit.inputs.tables import parsing
from cbm_audit.inputs.tables.settings import READING_OPTIONS, TableSettings

NAN = np.nan


def truth(source, concepts=None, **options):
    settings = TableSettings.of(**options)
    labels = as_labels(source, "truth", binary=True, concepts=concepts, settings=settings)
    settings.check_all_used(labels.headings)
    return labels


def column(*cells, name="rim"):
    return pd.DataFrame({"id": [f"p{row}" for row in range(len(cells))], name: cells})


def advised(message, choice=0):
    """One of the options in a message, as a shell and then the command line would read it."""
    option, value = re.findall(r"--(label-code|list-separator|long-columns) ('[^']*'|[^\s]*[^\s,.])", message)[choice]
    (value,) = shlex.split(value)
    name = option.replace("-", "_").replace("code", "codes")
    return how_to_read(**{name: value if name == "long_columns" else [value]})


def refusal(source, match, **options):
    with pytest.raises(InputError, match=match) as error:
        truth(source, **options)
    return str(error.value)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", FORMS)
@pytest.mark.slow
def test_each_form_gives_back_the_labels_that_were_written(tmp_path, name, seed):
    form = FORMS[name]
    table, path = Table.random(seed, complete=form.complete), tmp_path / f"labels{form.suffix}"
    in_memory = form.write(table, path)
    labels = truth(path if path.exists() else in_memory, **form.options)
    names = table.names if form.prefix is None else [form.prefix + name for name in table.names]
    assert (labels.names is None) == (form.prefix is None)
    read = pd.DataFrame(labels.values, labels.ids, labels.names or names)
    assert read.shape == table.values.shape
    np.testing.assert_array_equal(read.loc[table.ids, names], table.values)
    counts = [[(read[name] == 1).sum(), (read[name] == 0).sum(), read[name].isna().sum()] for name in read]
    assert [[c.present, c.absent, c.unknown] for c in labels.reading.concepts] == counts


@pytest.mark.parametrize(
    "values",
    [
        ["segmented-bilobed", "segmented-multilobed", "unsegmented-band", "unsegmented-round", "irregular"],
        ["light blue", "blue", "purple blue"],
        ["diffuse regular", "diffuse irregular", "localized regular", "localized irregular", "absent"],
        ["circumscribed", "not circumscribed"],
        ["head/neck", "palms/soles", "upper extremity", "lower extremity", "torso"],
        ["black & white", "colour"],
        ["mass, benign", "mass, malignant", "cyst, benign"],
        ["ER+", "ER-", "CD4+ T"],
        ["20-29", "30-39", "40-49"],
        ["+", "-"],
        ["clear", "unclear"],
        ["NK", "T", "B"],
        ["none", "nil", "some"],
    ],
)
def test_a_mark_that_belongs_to_a_value_separates_nothing(values):
    labels = truth(column(*values * 5))
    assert sorted(labels.names) == sorted(f"rim={value}" for value in values)
    assert (labels.values.sum(axis=1) == 1).all()


def test_a_hyphen_between_two_values_is_kept_with_a_note_whose_option_splits_it():
    table = column("blue", "grey", "blue-grey")
    (note,) = (labels := truth(table)).notes
    assert labels.names == ["rim=blue", "rim=blue-grey", "rim=grey"]
    assert truth(table, **advised(note)).values.tolist() == [[1, 0], [0, 1], [1, 1]]


def test_an_unclear_cell_is_settled_by_either_option_or_by_the_scores_names():
    table = column("red", "brown", "red brown", name="rim colour")
    message = refusal(table, "'red brown' may be one value or a list")
    assert [len(truth(table, **advised(message, choice)).names) for choice in (0, 1)] == [2, 3]
    assert len(truth(table, ["rim colour=red brown"]).names) == 3
    assert truth(table, ["brown", "red"]).names == ["brown", "red"]


@pytest.mark.parametrize("mark", ",-")
def test_a_named_column_is_split_even_where_it_looks_like_numbers(mark):
    labels = truth(column(f"1{mark}2", "2"), **how_to_read(list_separator=[f"rim={mark}"]))
    assert (labels.names, labels.values.tolist()) == (["rim=1", "rim=2"], [[1, 1], [0, 1]])


def test_listed_values_keep_their_hyphens_and_their_heading():
    labels = truth(column("smooth", "rough - cut-in&spiky", "rough - spiky", "rough - cut-in", "not applicable"))
    assert labels.names == ["rim=rough - cut-in", "rim=rough - spiky", "rim=smooth"]
    np.testing.assert_array_equal(labels.values, [[0, 0, 1], [1, 1, 0], [0, 1, 0], [1, 0, 0], [NAN] * 3])


@pytest.mark.parametrize("mark", [" ", ";"])
def test_every_row_may_have_a_combination_of_its_own(mark):
    present = np.random.default_rng(0).random((400, 150)) < 0.04
    present[:, 0] |= ~present.any(axis=1)
    for spell in (str, "tag{:03}".format):
        labels = truth(column(*(mark.join(map(spell, np.flatnonzero(row))) for row in present)))
        np.testing.assert_array_equal(labels.values, present)


def test_names_and_sentences_are_no_lists():
    rng = np.random.default_rng(0)
    parts = ["bird", "on", "a", "red", "branch", "the", "sky"]
    table = column(*[1, 0] * 100).assign(
        caption=[" ".join(rng.choice(parts, rng.integers(4, 9))) for _ in range(200)],
        owner=[f"Last{row}, First{row % 150}" for row in range(200)],
    )
    assert truth(table).names == ["rim"]


@pytest.mark.parametrize(
    "cells", [("yes", "no", "yes,partly"), ("1", "0", "1 2"), ("0,5", "1", "0", "0,5x"), ("1,5", "5", "1 234,5")]
)
def test_a_slip_among_labels_or_numbers_is_no_list(cells):
    refusal(column(*cells), "is not a number")


@pytest.mark.parametrize("mark", ["&", " ", ";"])
@pytest.mark.parametrize("odd", ["the rim is too dark to be sure of it", "lid\nfoot", "lid; foot", "lid\xa0foot"])
def test_one_odd_cell_changes_no_other_row(mark, odd):
    table = Table.random(0, complete=True)
    labels = truth(column(odd, *map(mark.join, table.lists())))
    read = pd.DataFrame(labels.values, columns=labels.names)[[f"rim={name}" for name in table.names]]
    np.testing.assert_array_equal(read[1:], table.values)


def test_a_box_beside_the_labels_is_left_out():
    for boxes in (["[1, 2, 30, 40]", "[5, 6, 70, 80]"], [[1, 2, 30, 40], [5, 6, 70, 80]]):
        labels = as_labels(column(0.5, 0.25).assign(box=boxes), "surrogate")
        assert (labels.names, list(labels.reading.left_out)) == (["rim"], ["box"])


def test_an_empty_list_is_absent_and_an_empty_cell_is_unknown():
    np.testing.assert_array_equal(truth(column(["a", "b"], [], None)).values, [[1, 1], [0, 0], [NAN, NAN]])
    table = column("a;b", "a;unknown", "", "NA")
    np.testing.assert_array_equal((labels := truth(table)).values, [[1, 1], [1, NAN], [NAN] * 2, [NAN] * 2])
    np.testing.assert_array_equal(truth(table, **advised(labels.notes[0])).values[2:], [[0, 0], [NAN] * 2])


def test_a_column_named_label_holds_concepts_if_it_holds_lists():
    assert truth(column("a;b", "a", name="label")).names == ["label=a", "label=b"]


@pytest.mark.parametrize("word", ["Unknown", "not_available", "N.A.", "--", "missing", "not sure", "[Not Available]"])
def test_unknown_stays_unknown_among_words_and_among_labels(word):
    labels = truth(column("red", "buff", word).assign(lid=["1", "0", word]))
    assert labels.names == ["rim=buff", "rim=red", "lid"]
    assert np.isnan(labels.values[2]).all()
    assert repr(word) in labels.notes[0]


def test_a_word_for_unknown_may_be_given_another_meaning():
    table = column("whole", "missing")
    assert truth(table, **advised(truth(table).notes[0])).names == ["rim=absent", "rim=whole"]
    assert truth(table, label_codes={"Missing": "category"}).names == ["rim=missing", "rim=whole"]
    classes = as_classes(column("jug", "unknown", "not available", name="class"))
    assert classes.values.tolist() == ["jug", "unknown", None]


@pytest.mark.parametrize(
    ("cell", "choice", "expected"), [(-1, 0, 0), (-1, 1, NAN), (2, 0, 1), ("seen twice", 0, NAN), (0.4, 0, 1)]
)
def test_the_advised_code_settles_a_cell(cell, choice, expected):
    table = column(1, 0, cell)
    labels = truth(table, **advised(refusal(table, "--label-code"), choice))
    np.testing.assert_array_equal(labels.values[:, 0], [1, 0, expected])


def test_a_blank_is_not_na_in_a_large_table_either(tmp_path, monkeypatch):
    monkeypatch.setattr(parsing, "LARGE_CELLS", 0)
    (tmp_path / "t.csv").write_text("id,a,b\nx,1.0,\ny,NA,-1.0\n")
    labels = truth(tmp_path / "t.csv", label_codes={"blank": "absent", "-1": "present"})
    np.testing.assert_array_equal(labels.values, [[1, 0], [NAN, 1]])


def test_codes_apply_to_arrays_but_change_no_score():
    settings = TableSettings.of(label_codes={-1: "unknown", -999: "unknown", "blank": "absent"})
    values = np.array([[1, 0.5], [-1, -1], [NAN, NAN], [0, -999]])
    expected = [[1, 0.5], [NAN, -1], [0, NAN], [0, NAN]]
    np.testing.assert_array_equal(as_labels(values, "surrogate", settings=settings).values, expected)
    unread = as_labels(values, "surrogate", settings=TableSettings(label_codes=settings.label_codes, unread_above=0))
    np.testing.assert_array_equal(read_rows(unread, np.arange(4), "labels").values, expected)
    np.testing.assert_array_equal(as_scores(values, settings=settings).values[1:], [[-1, -1], [NAN] * 2, [0, NAN]])


def test_cubs_labels_with_their_certainty_and_their_stray_cells(tmp_path):
    lines = [f"{image} {n} {(image + n) % 2} {1 + image % 4} 2.5" for image in range(1, 9) for n in range(1, 12)]
    lines[5] = lines[5].replace(" 2.5", " 0  2.5")
    (path := tmp_path / "image_attribute_labels.txt").write_text("\n".join(lines))
    expected = (np.arange(1, 9)[:, None] + np.arange(1, 12)) % 2.0
    np.testing.assert_array_equal(truth(path, ignore=["3"]).values, expected)
    expected[[3, 7]] = NAN
    np.testing.assert_array_equal((labels := truth(path)).values, expected)
    assert labels.names is None
    assert "22 labels" in labels.notes[0]
    assert truth(path, [str(n) for n in range(11, 0, -1)]).names[0] == "1"


def test_a_long_table_may_hold_words_scores_and_the_class():
    table = pd.DataFrame(
        {"image": list("aabb"), "class": list("xxyy"), "attribute": ["size", "lid"] * 2, "value": ["big", 1, "wee", 0]}
    )
    assert (labels := truth(table)).names == ["size=big", "size=wee", "lid"]
    assert labels.values.tolist() == [[1, 0, 1], [0, 1, 0]]
    assert as_classes(table).values.tolist() == ["x", "y"]
    assert as_scores(table.assign(value=[0.5, 1.5, 2.5, 3.5])).values.tolist() == [[0.5, 1.5], [2.5, 3.5]]


def test_what_a_long_table_leaves_open_is_asked():
    table = Table.random(0)
    renamed = table.long(("image", "what is it", "seen"))
    assert sorted(truth(renamed, **advised(refusal(renamed, "a row for each value"))).names) == sorted(table.names)
    present = table.long().query("value == 1")
    assert not np.isnan(truth(present, **advised(refusal(present, "only what is present"))).values).any()
    twice = pd.concat([table.long(), table.long()[:1]], ignore_index=True)
    assert len(truth(twice).ids) == len(table.ids)
    twice.loc[0, "value"] = 1 - twice.loc[0, "value"]
    refusal(twice, "another value for .* than row 0")


@pytest.mark.parametrize("second", ["rater", "visit", "label"])
def test_a_wide_table_with_repeated_ids_is_never_taken_for_a_long_one(second):
    wide = Table.random(0).wide().reset_index()
    refusal(pd.concat([wide.assign(**{second: "first"}), wide.assign(**{second: "second"})]), "duplicate id")


def test_a_repeated_row_doesnt_make_its_class_a_concept():
    table = column(*[1, 0] * 10).assign(label=["jug", "jug", "cup", "cup"] * 5)
    refusal(pd.concat([table, table], ignore_index=True), "duplicate id")


def test_several_lists_of_numbers_are_settled_with_ignore():
    table = column([1, 0], [0, 0]).assign(other=[[0, 1], [1, 1]])
    refusal(table, "'rim', 'other' each hold a list of numbers")
    assert truth(table, ignore="rim").values.tolist() == [[0, 1], [1, 1]]


def test_an_option_that_is_none_or_empty_was_not_given():
    for nothing in (None, "", (), [], {}):
        assert TableSettings.of(**dict.fromkeys(READING_OPTIONS, nothing)) == TableSettings()
    assert how_to_read() == {}
    refusal(column("a;b"), "--list-separator .*Did you mean 'rim'", list_separator={"rimm": ";"})
    refusal(column(1), "Did you mean 'absent'", label_codes={-1: "absnt"})


def test_a_studys_table_takes_the_same_options(tmp_path):
    table = Table.random(0)
    FORMS["CheXpert"].write(table, tmp_path / "labels.csv")
    dataset = Folder(kind="folder", path=tmp_path, labels=tmp_path / "labels.csv", **FORMS["CheXpert"].options)
    np.testing.assert_array_equal(dataset.annotate_rows(table.ids).concepts, table.values)


def test_the_reading_is_told_in_two_lines_and_in_full():
    table = column("a&b", "a", "?").assign(lid=[1, 0, 0], notes=["too dark", "", ""], split="test")
    reading = truth(table).reading
    assert reading_sentence(reading) == (
        "Read truth (table, ids in 'id'): 3 rows, 3 concepts; 4 present, 3 absent, 2 unknown.\n"
        "  Lists of values in 'rim'. Left out: 'split', 'notes'."
    )
    data = json.loads(json.dumps(reading_data(reading)))
    assert data["concepts"][1] == {"name": "rim=b", "present": 1, "absent": 1, "scored": 0, "unknown": 1}
    assert (data["left_out"]["notes"], data["lists"]) == ("free text", {"rim": "&"})
    scores = as_scores(np.array([[0.5], [1], [NAN]])).reading
    assert reading_sentence(scores) == "Read scores (array, no ids): 3 rows, 1 concept; 2 scored, 1 unknown."


@pytest.mark.parametrize("certainty", [[1, 4, 3, 2], ["Not visible", "definitely", "probably", "guessing"]])
def test_cubs_certainty_may_be_named_plainly(certainty):
    table = pd.DataFrame({"image": list("aabb"), "attribute": ["fur", "lid"] * 2, "is_present": [0, 1, 1, 0]})
    np.testing.assert_array_equal(truth(table.assign(certainty=certainty)).values, [[NAN, 1], [1, 0]])


def test_label_studios_unopened_tasks_have_no_labels(tmp_path):
    rows = ["id,image,annotator,annotation_id,fur", "1,a.jpg,7,1,yes", "2,b.jpg,,,", "3,c.jpg,7,2,"]
    (path := tmp_path / "export.csv").write_text("\n".join(rows))
    labels = truth(path, label_codes={"blank": "absent"})
    assert (labels.ids, labels.values.tolist()) == (["a.jpg", "c.jpg"], [[1], [0]])


def test_the_reading_tells_a_long_tables_columns_and_each_rater():
    table = pd.DataFrame({"image": list("aabb"), "attribute": ["fur", "lid"] * 2, "value": [0, 1, 1, 0]})
    both = pd.concat([table.assign(rater="Ann"), table.assign(rater="Bo", value=1 - table["value"])], ignore_index=True)
    ratings = as_ratings(both, None, TableSettings())
    assert [labels.values.tolist() for labels in ratings.values()] == [[[0, 1], [1, 0]], [[1, 0], [0, 1]]]
    layout = "(long table, ids in 'image', concepts in 'attribute', values in 'value', rater 'Bo')"
    assert layout in reading_sentence(ratings["Bo"].reading)
