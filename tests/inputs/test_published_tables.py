"""Tables that hold more than concepts, and name their rows in a column of any name."""

import numpy as np
import pandas as pd
import pytest
from support.loading import loaded

from cbm_audit import InputError
from cbm_audit.data.given import Activations
from cbm_audit.datasets.concept_lists import read_concept_list

ROWS = np.arange(40)
IDS = [f"lake/{row}.jpg" for row in ROWS]
FEATURES = Activations(np.zeros((40, 2)), IDS)
WET, KIND = ROWS % 3 == 0, ROWS // 20
ORDER = np.random.default_rng(0).permutation(40)


@pytest.fixture
def saved(tmp_path):
    """Writes the columns with their rows shuffled."""

    def save(**columns):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        pd.DataFrame(columns).iloc[ORDER].to_csv(path, index=False)
        return path

    return save


@pytest.mark.parametrize("counter", ["img_id", "id", "n"])
def test_the_ids_are_the_column_that_matches(saved, counter):
    table = saved(**{counter: ROWS + 1}, mask=[f"masks/{row}.jpg" for row in ROWS], top=IDS, y=KIND, wet=WET)
    evidence = loaded(FEATURES, truth=table, classes=table)
    assert (evidence.concepts, evidence.samples.codes.tolist()) == (["wet"], KIND.tolist())
    np.testing.assert_array_equal(evidence.truth.table[:, 0], WET)


def test_without_activations_the_scores_say_which_ids_there_are(saved):
    table = saved(file=IDS, y=KIND, wet=ROWS / 40)
    evidence = loaded(scores=table, classes=table, truth=saved(other=IDS[::-1], wet=WET[::-1]))
    assert evidence.concepts == ["wet"]
    np.testing.assert_array_equal(evidence.truth.table[:, 0], WET[ORDER])


def test_scores_in_an_array_file_say_so_too(saved, tmp_path):
    np.savez(tmp_path / "scores.npz", scores=ROWS / 40, ids=IDS)
    table = saved(mask=[f"masks/{row}.jpg" for row in ROWS], top=IDS, y=KIND)
    assert loaded(scores=tmp_path / "scores.npz", classes=table).samples.codes.tolist() == KIND.tolist()


def test_numeric_ids_are_found_unless_two_columns_fit(saved):
    features = Activations(FEATURES.values, [str(row + 1) for row in ROWS])
    assert loaded(features, classes=saved(item=ROWS + 1, y=KIND)).samples.codes.tolist() == KIND.tolist()
    table = saved(rank=40 - ROWS, item=ROWS + 1, y=KIND)
    with pytest.raises(InputError, match="could be in 'rank', 'item'. Name their column with --id-column"):
        loaded(features, classes=table)
    assert loaded(features, classes=table, reading={"id_column": "Item"}).samples.codes.tolist() == KIND.tolist()


@pytest.mark.parametrize(
    ("features", "column", "message"),
    [
        (FEATURES, [f"sea/{row}.png" for row in ROWS], "share no id"),
        (FEATURES, [f"case {row}" for row in ROWS], "share no id"),
        (FEATURES, ROWS + 500, "'item' looks like ids"),
        (FEATURES.values, IDS, "different orders"),
    ],
)
def test_a_table_that_could_hold_ids_is_never_joined_by_position(saved, features, column, message):
    with pytest.raises(InputError, match=message):
        loaded(features, classes=saved(item=column, y=KIND), truth=pd.DataFrame({"id": IDS, "wet": WET}))


@pytest.mark.parametrize("role", ["truth", "surrogate"])
def test_what_is_no_concept_is_left_out_with_one_note(saved, role):
    others = {
        "case": ROWS + 1,
        "age": 20 + ROWS * 7 % 31,
        "patient_id": [f"P{row // 4}" for row in ROWS],
        "shelf": [f"{row}c" if row % 3 == 0 else row if row % 3 == 1 else "" for row in ROWS],
        "seen": [f"2021-03-0{row % 4 + 1}" for row in ROWS],
        "why": ["too dark to be sure", *[""] * 39],
        "Remarks": ["checked", "ok"] * 20,
        "fold": ["train", "val"] * 20,
    }
    evidence = loaded(FEATURES, **{role: saved(photo=IDS, wet=WET, rim=["flat", "flared"] * 20, **others)})
    assert evidence.concepts == ["wet", "rim=flared", "rim=flat"]
    (note,) = evidence.notes
    assert [name for name in others if repr(name) not in note] == []


def test_the_settings_settle_the_rest(saved):
    table = saved(photo=IDS, wet=WET, grade=ROWS % 3, bird=KIND, split=ROWS % 3)
    given = {"truth": table, "classes": table, "split": table}
    settings = {"class_column": "bird", "ignore": ["Grade"], "split_codes": {0: "train", "1": "test", "2": "test"}}
    evidence = loaded(FEATURES, **given, reading=settings)
    assert (evidence.concepts, evidence.samples.codes.tolist()) == (["wet"], KIND.tolist())
    np.testing.assert_array_equal(evidence.samples.is_train, ROWS % 3 == 0)
    for name in settings:
        with pytest.raises(InputError, match="--" + name.replace("_", "-").removesuffix("s")):
            loaded(FEATURES, **given, reading=settings | {name: None})
    with pytest.raises(InputError, match="--id-column .*: no table has a column 'foto'. Did you mean 'photo'"):
        loaded(FEATURES, **given, reading=settings | {"id_column": "foto"})


def test_a_concept_may_share_its_name_with_another_tables_class_column(saved):
    assert loaded(FEATURES, truth=saved(id=IDS, target=WET), classes=saved(id=IDS, target=KIND)).concepts == ["target"]


def test_a_first_zero_is_a_class_or_a_header_as_the_count_of_rows_says(tmp_path):
    path = tmp_path / "classes.txt"
    for header in (False, True):
        pd.Series(ROWS % 3).to_csv(path, index=False, header=header)
        assert loaded(FEATURES, classes=path).samples.codes.tolist() == (ROWS % 3).tolist()
    with pytest.raises(InputError, match="may be a header or a sample"):
        loaded(FEATURES.values[:30], classes=path)


def test_a_class_matrix_with_spaces_and_no_header(tmp_path):
    np.savetxt(tmp_path / "matrix.txt", [[0, 1, 1], [1, 0, 1]], fmt="%d")
    evidence = loaded(FEATURES, truth=np.ones((40, 3)), classes=KIND, class_concepts=tmp_path / "matrix.txt")
    assert evidence.class_table.tolist() == [[0, 1, 1], [1, 0, 1]]


def test_the_column_of_class_names_is_found_by_its_content():
    table = pd.DataFrame({"wet": [1, 0], "species": ["gull", "crow"]})
    classes = np.array(["crow", "gull"])[KIND]
    evidence = loaded(FEATURES, classes=classes, class_concepts=table)
    assert (evidence.concepts, evidence.class_table.tolist()) == (["wet"], [[0], [1]])


def test_names_match_as_a_trainer_writes_them_where_that_is_unambiguous():
    scores = pd.DataFrame(0.5, ROWS, ["long tail", "oval bill", "red", "spots"])
    truth = pd.DataFrame(1, ROWS, ["A long-tail", "an oval (bill)", "a red", "red."])
    evidence = loaded(scores=scores, truth=truth)
    assert evidence.truth.counts.tolist() == [40, 40, 0, 0, 40, 40]
    assert "Only 2 of the 4 concept names in truth match the 4 in scores" in evidence.notes[-1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("     1\tfur\n     2\t4 legs\n", ["fur", "4 legs"]),
        ("1 fur\n2 tail\n", ["fur", "tail"]),
        ("3. fur\n7. tail\n", ["fur", "tail"]),
        ("2 wings\n4 legs\n", ["2 wings", "4 legs"]),
        ("1 horn\n2 horns\n", ["1 horn", "2 horns"]),
    ],
)
def test_numbered_concept_lists(tmp_path, text, expected):
    (tmp_path / "list.txt").write_text(text)
    assert read_concept_list(tmp_path / "list.txt") == expected
