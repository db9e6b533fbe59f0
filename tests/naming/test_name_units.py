"""Naming planted units, and units that must not pass."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from PIL import Image
from scipy import sparse
from scipy.stats import pearsonr
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from cbm_audit import AuditReport, InputError, Review, audit, fit_model
from cbm_audit.auditing.prepare import prepare
from cbm_audit.cli import naming, reviewing
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.evidence import sampling
from cbm_audit.naming import inputs, search
from cbm_audit.naming.partition import partition
from cbm_audit.naming.run import name_units
from cbm_audit.naming.units import Units

ROWS = 1200
CONCEPTS = ["stripes", "dots", "red", "round", "missing", "rare"]
SPLIT = np.where(np.arange(ROWS) % 2, "test", "train")


def planted():
    """Unit 0 is stripes, 1 to 3 share dots, 4 is red or round, 5 is dead, and the rest are noise."""
    rng = np.random.default_rng(0)
    labels = rng.random((ROWS, 6)) < [0.2, 0.3, 0.15, 0.15, 0.3, 0.002]
    fires = rng.random((ROWS, 40)) < 0.05
    fires[:, 0], fires[:, 4], fires[:, 5] = labels[:, 0], labels[:, 2] | labels[:, 3], False
    fires[:, 1:4] = labels[:, [1]] & (rng.integers(3, size=(ROWS, 1)) == np.arange(3))
    return (fires * rng.uniform(1, 2, fires.shape)).astype(np.float32), pd.DataFrame(labels * 1.0, columns=CONCEPTS)


CODES, TRUTH = planted()


@pytest.fixture(scope="module")
def report():
    return name_units(sparse.csr_array(CODES), truth=TRUTH, split=SPLIT)


def test_each_kind_of_unit_is_told_apart(report):
    units = report.concepts
    assert isinstance(report, AuditReport)
    assert units["unit"].tolist() == list(range(40))
    assert units["concept"][:4].tolist() == ["stripes", "dots", "dots", "dots"]
    assert units.index[units["verdict"] == "faithful"].tolist() == [0]
    assert "only a part" in units["reason"][1]
    assert {units["concept"][4], units["also_carries"][4]} == {"red", "round"}
    assert units["also_carries"].notna().sum() == 1
    assert units.index[units["dead"]].tolist() == [5]
    assert set(units["concept"][5:]) == {""}
    assert units["auroc"][5:].isna().all()
    assert units["top_images"][0] == "; ".join(map(str, np.argsort(-CODES[:, 0])[:6]))


def test_each_concept_is_carried_split_missing_or_unmeasured(report):
    table = report.coverage.set_index("concept")
    statuses = table["carried_by"][["stripes", "dots", "missing", "rare"]].tolist()
    assert statuses == ["one unit", "split", "no unit", "not measurable"]
    assert sorted(table["split_over"]["dots"].split("; ")) == ["1", "2", "3"]


def test_measures_are_those_of_an_audit_of_the_test_rows(report):
    units, test = report.concepts[:5], SPLIT == "test"
    assert units["auroc"][1] == pytest.approx(roc_auc_score(TRUTH["dots"][test], CODES[test, 1]))
    assert units["correlation"][1] == pytest.approx(pearsonr(TRUTH["dots"][test], CODES[test, 1])[0], abs=1e-5)
    scores = pd.DataFrame(CODES[:, :5], columns=units["concept"].tolist())
    audited = audit(scores=scores, truth=TRUTH, split=SPLIT).concepts[:5]
    for name in ("verdict", "cause", "n_truth", "n_model_truth"):
        assert units[name].tolist() == audited[name].tolist()
    np.testing.assert_allclose(units["average_precision_low"], audited["average_precision_low"])


def test_the_form_of_the_scores_and_the_order_of_rows_change_nothing(monkeypatch):
    order, shown = np.random.default_rng(1).permutation(ROWS), ["concept", "verdict", "auroc", "dead", "active_share"]
    expected = name_units(sparse.csr_array(CODES), truth=TRUTH).concepts[shown]
    shuffled = name_units(CODES[order], truth=TRUTH.iloc[order].reset_index(drop=True))
    pd.testing.assert_frame_equal(shuffled.concepts[shown], expected)
    monkeypatch.setattr(sampling, "HELD_CELLS", 100)  # so that the array counts as too large to read at once
    pd.testing.assert_frame_equal(name_units(CODES, truth=TRUTH).concepts[shown], expected)


def test_sparse_correlations_are_pearsons_on_the_known_rows():
    labels = np.where(np.random.default_rng(0).random((ROWS, 5)) < 0.3, np.nan, TRUTH.to_numpy()[:, :5])
    found = search.Links.of(Units(sparse.csc_array(CODES), None), np.arange(ROWS), labels, 5).correlation
    expected = pd.DataFrame(np.column_stack([CODES, labels])).corr().to_numpy()[:40, 40:]
    np.testing.assert_allclose(found, np.nan_to_num(expected), atol=1e-6)


def test_a_unit_that_fits_only_the_choosing_rows_fails():
    unit = np.where(SPLIT == "train", TRUTH["stripes"], CODES[:, 10])
    found = name_units(unit[:, None], truth=TRUTH, split=SPLIT).concepts.iloc[0]
    assert (found["concept"], found["verdict"]) == ("stripes", "unfaithful")


def test_labels_of_test_rows_alone_are_halved():
    found = name_units(CODES, truth=TRUTH.where(pd.Series(SPLIT == "test"), axis=0), split=SPLIT).concepts.iloc[0]
    assert (found["verdict"], found["n_truth"], found["n_model_truth"]) == ("faithful", 600, 300)


def test_no_group_both_chooses_and_judges():
    groups = np.arange(ROWS) // 30
    given = dict.fromkeys(("surrogate", "split", "classes", "model")) | {"truth": TRUTH, "groups": groups}
    case = prepare(inputs.read_inputs(CODES, given, {}).evidence, VerdictRules(), 0)
    parts, groups = partition(case, None), groups[case.samples.positions]
    assert len(set(groups[parts.chooses])) == len(set(groups[parts.judges])) == 20
    assert not set(groups[parts.chooses]) & set(groups[parts.judges])


def test_a_search_over_class_level_labels_earns_no_pass():
    rng, classes = np.random.default_rng(0), np.arange(ROWS) // 100
    truth = pd.DataFrame((rng.random((12, 30)) < 0.5)[classes] * 1.0).add_prefix("c")
    codes = rng.normal(size=(12, 60))[classes] + 0.01 * rng.normal(size=(ROWS, 60))
    for given in ({}, {"classes": classes}):
        units = name_units(codes, truth=truth, split=SPLIT, **given).concepts
        assert (units["auroc"] > 0.99).any()
        assert "faithful" not in set(units["verdict"])


def test_rows_that_were_picked_by_score_give_no_pass():
    unit = TRUTH["dots"].to_numpy() + np.random.default_rng(0).normal(size=ROWS)
    picked = TRUTH.where(pd.Series(np.abs(unit - 0.3) > 1.7), axis=0)
    found = name_units(unit[:, None], truth=picked).concepts.iloc[0]
    assert found["auroc"] > 0.9
    assert found["verdict"] != "faithful"
    assert "random sample" in found["reason"]


def test_a_perfect_unit_isnt_blamed_for_the_slips_of_raters():
    rng = np.random.default_rng(0)
    raters = {name: (TRUTH[["stripes"]] - (rng.random((ROWS, 1)) < 0.12)).abs() for name in "abc"}
    alone, together = (name_units(CODES, truth=truth).concepts.iloc[0] for truth in (raters["a"], raters))
    assert alone["verdict"] != "faithful"
    assert (together["verdict"], together["n_raters"]) == ("faithful", 3)


@pytest.mark.parametrize("labelled", [1, 8, 60])
def test_few_labels_give_no_pass_and_no_missing_concept(labelled, tmp_path):
    found = name_units(CODES, truth=TRUTH.where(pd.Series(np.arange(ROWS) < labelled), axis=0))
    assert set(found.concepts["verdict"]) == set(found.coverage["carried_by"]) == {"not measurable"}
    found.save(tmp_path)
    assert "couldn't be measured (6)" in repr(found)


def test_a_labeller_names_only_what_the_truth_doesnt(monkeypatch):
    monkeypatch.setattr(search, "_CHUNK_CELLS", ROWS)  # two words at a time
    words = pd.DataFrame(CODES[:, [30, 0, 1, 20]], columns=["grass", "zebra", "small dots", "sky"])
    units = name_units(CODES, truth=TRUTH, surrogate=words).concepts.loc[[0, 1, 2, 20, 30]]
    assert units["concept"].tolist() == ["stripes", "small dots", "dots", "sky", "grass"]
    assert units["named_from"].tolist() == ["truth", "labeller", "truth", "labeller", "labeller"]
    assert set(units["verdict"][units["named_from"] == "labeller"]) == {"not measurable"}


def test_suggestions_lead_into_a_review_by_the_printed_command(here, monkeypatch):
    ids, words = [f"{row}.png" for row in range(ROWS)], ["<b>stripes</b>", "dots"]
    Path("my images").mkdir()
    Image.new("RGB", (4, 4)).save("one.png")
    for name in ids:
        Path("my images", name).hardlink_to("one.png")
    sparse.save_npz("codes.npz", sparse.csr_array(CODES))
    pd.DataFrame({"id": ids, words[0]: TRUTH["stripes"], "dots": TRUTH["dots"]}).to_csv("words.csv", index=False)
    rows = pd.DataFrame({"id": ids, "split": SPLIT, "class": np.arange(ROWS) % 3, "group": np.arange(ROWS) % 400})
    rows.to_csv("rows.csv", index=False)
    app = typer.Typer()
    app.command()(naming.name)
    app.command()(reviewing.review)
    line = "name --scores codes.npz --surrogate words.csv --split rows.csv --classes rows.csv --groups rows.csv"
    done = CliRunner().invoke(
        app, [*line.split(), "--images", "my images", "--out", "my names"], catch_exceptions=False
    )
    units, page = pd.read_csv("my names/concepts.csv"), Path("my names/report.html").read_text()
    assert "faithful" not in set(units["verdict"])
    assert sorted(units["name_in_review"].dropna()) == [words[0], "dots", "dots (2)", "dots (3)"]
    assert words[0] not in page
    assert "data:image/jpeg" in page

    monkeypatch.setattr("socketserver.BaseServer.serve_forever", lambda *_, **__: None)
    CliRunner().invoke(app, shlex.split(done.stdout.splitlines()[-1])[1:], catch_exceptions=False)
    review, truth = Review("my names/review"), TRUTH.set_axis(ids)
    while len(asked := review.questions()):
        assert set(asked["id"]) <= set(rows["id"][SPLIT == "test"])
        concepts = ["stripes" if name == words[0] else "dots" for name in asked["concept"]]
        review.answer(asked.assign(present=[truth.at[pair] for pair in zip(asked["id"], concepts, strict=True)]))
    reviewed = review.report().concepts
    assert reviewed["concept"][reviewed["verdict"] == "faithful"].tolist() == [words[0]]
    # A half of its 42 answers may have too few positives to choose a name.
    again = [name_units({"scores": CODES, "ids": ids}, truth="my names/review", seed=seed) for seed in range(3)]
    assert {found.concepts["concept"][0] for found in again} - {""} == {words[0]}
    assert sorted(again[0].coverage["concept"]) == words


def test_saving_replaces_only_its_own_files_and_the_page_stays_small(tmp_path):
    noise = sparse.random_array((ROWS, 3000), density=0.005, rng=np.random.default_rng(0))
    name_units(CODES, surrogate=TRUTH).save(tmp_path)
    found = name_units(sparse.hstack([sparse.csr_array(CODES), noise]), truth=TRUTH)
    found.save(tmp_path)
    assert len(pd.read_csv(tmp_path / "concepts.csv")) == 3040
    assert (tmp_path / "report.html").stat().st_size < 100_000
    assert not (tmp_path / "suggestions.npz").exists()
    np.savez(tmp_path / "suggestions.npz", mine=[1])
    with pytest.raises(InputError, match="left as it is"):
        found.save(tmp_path)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "nothing to take names from"),
        ({"surrogate": TRUTH.to_numpy()}, "columns have no names"),
        ({"truth": TRUTH, "model": np.eye(40)}, "not both"),
        ({"truth": TRUTH, "ignore": ["colour"]}, "no table has a column 'colour'"),
        ({"truth": TRUTH, "group": SPLIT}, "no keyword 'group'"),
        ({"truth": TRUTH, "split": ["train"] * ROWS}, "0 others can judge"),
    ],
)
def test_bad_input_names_its_cause(given, message):
    with pytest.raises(InputError, match=message):
        name_units(CODES, **given)


def test_a_tie_between_twins_falls_the_same_way_in_any_order_of_columns():
    twins = TRUTH.assign(bands=TRUTH["stripes"])
    for table in (twins, twins.iloc[:, ::-1]):
        found = name_units(CODES[:, :1], truth=table)
        assert (found.concepts["concept"][0], found.concepts["inseparable_from"][0]) == ("bands", "stripes")
        assert found.concepts["cause"][0] == "inseparable"


def test_rows_that_a_model_was_fitted_on_judge_none_of_its_units():
    noise = np.random.default_rng(0).normal(size=(400, 150))
    model = fit_model(noise[:200], TRUTH[["dots"]][:200], method="probe")
    found = name_units(activations=noise, model=model, truth=TRUTH[:400])
    assert found.summary["n_judging_rows"] == 200
    assert found.concepts[["concept", "verdict"]].to_numpy().tolist() == [["dots", "unfaithful"]]


def test_it_says_why_nothing_could_be_named_or_judged():
    only_training = TRUTH.where(pd.Series(SPLIT == "train"), axis=0)
    assert "No test row has a true label" in name_units(CODES, truth=only_training, split=SPLIT).warnings[0]
    warnings = " ".join(name_units(CODES, truth=TRUTH * np.nan, surrogate=TRUTH * np.nan).warnings)
    assert "No concept has enough true labels" in warnings
    assert "no score for any of these rows" in warnings
