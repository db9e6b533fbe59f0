"""Fits, repairs and studies that hold only some rows. The limit is lowered, so the same inputs also run whole."""

import mmap
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from support import studies
from support.loading import loaded

from cbm_audit import fit_model, repair, repair_shift
from cbm_audit.core import parallel
from cbm_audit.data.fitted import FittedRows
from cbm_audit.data.given import Activations
from cbm_audit.data.samples import Samples
from cbm_audit.datasets import folder
from cbm_audit.evidence import sampling
from cbm_audit.evidence.overlap import fitted_held_rows, fitted_rows
from cbm_audit.inputs import readers
from cbm_audit.models.concept_model import ConceptModel, load_saved
from cbm_audit.solvers.elastic_net import fit_elastic_net
from cbm_audit.solvers.linear import Linear
from cbm_audit.stats.agreement import auroc
from cbm_audit.storage.store import StoredRows
from cbm_audit.training.flips import Flips
from cbm_audit.training.sources import StudyInputs

ROWS, SAMPLE, NAMES = 6000, 1000, ["a", "b", "c"]
RNG = np.random.default_rng(0)
IDS = [f"image{row}" for row in range(ROWS)]
TRUTH = pd.DataFrame((RNG.random((ROWS, 3)) < 0.4) * 1.0, pd.Index(IDS, name="id"), NAMES)
VALUES = (np.pad(3 * TRUTH, ((0, 0), (0, 15))) + RNG.normal(size=(ROWS, 18))).astype(np.float32)
NOISY = np.where(RNG.random((ROWS, 3)) < 0.1, 1 - TRUTH, TRUTH)
ACTIVATIONS, LABELLED = {"activations": VALUES, "ids": IDS}, TRUTH.iloc[::40]
SURROGATE = {"labels": NOISY, "ids": IDS, "names": NAMES}
CLASSES = (TRUTH["a"] + 2 * TRUTH["b"]).astype(int)
SPLIT = pd.Series(np.where(np.arange(ROWS) % 3, "train", "test"), IDS)
MODEL = ConceptModel(NAMES, (Linear(np.eye(18)[:3], np.zeros(3)),), np.full(3, 1.5))
EVERY_ROW = Samples.of("task", Activations(VALUES, IDS))


@pytest.fixture
def lower_limit(monkeypatch):
    """Call it to lower the limit. It returns a list that gets the length of each part of labels or scores read."""

    def lower():
        lengths = []

        def noting(function):
            def noted(*arguments):
                lengths.append(len(found := function(*arguments)))
                return found

            return noted

        monkeypatch.setattr(sampling, "HELD_CELLS", 3 * SAMPLE)
        monkeypatch.setattr(sampling, "_MIN_ROWS", SAMPLE)
        monkeypatch.setattr(folder, "_DENSE_CELLS", 3 * SAMPLE)
        monkeypatch.setattr(parallel, "BLOCK_CELLS", 3 * SAMPLE)
        monkeypatch.setattr(readers, "_as_floats", noting(readers._as_floats))
        monkeypatch.setattr(ConceptModel, "concept_scores", noting(ConceptModel.concept_scores))
        return lengths

    return lower


def quality(model):
    """Each concept's AUROC, and the head's accuracy."""
    areas = auroc(model.project(VALUES), TRUTH.to_numpy())
    return [*areas, (model.head(model.project(VALUES)).argmax(axis=1) == CLASSES).mean()]


@pytest.mark.parametrize("method", ["lfcbm", "vlgcbm"])
def test_a_fit_that_holds_a_sample_says_so_and_is_close_to_the_whole_one(lower_limit, method):
    whole = fit_model(ACTIVATIONS, SURROGATE, method=method, classes=CLASSES)
    lengths = lower_limit()
    with pytest.warns(UserWarning, match="6,000 rows of 3 concepts .* a uniform sample of 1,000 rows"):
        part = fit_model(ACTIVATIONS, SURROGATE, method=method, classes=CLASSES)
    assert max(lengths) == SAMPLE
    assert quality(part) == pytest.approx(quality(whole), abs=0.03)

    assert fitted_rows(part, EVERY_ROW)[1].sum() == SAMPLE
    assert not part.records_every_fit  # so an audit without a split warns of it


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", ["lfcbm", "vlgcbm"])
def test_streamed_rows_that_are_few_for_their_width_never_judge(lower_limit, method):
    noise = np.random.default_rng(0).normal(size=(ROWS, 400)).astype(np.float32)
    lower_limit()
    model = fit_model(noise, NOISY, method=method)
    assert fitted_rows(model, Samples.of("task", Activations(noise)))[0].all()


@pytest.mark.parametrize(("method", "step", "kept"), [("vlgcbm", 20, 300), ("vlgcbm", 4, SAMPLE), ("pcbm", 4, 1500)])
def test_few_labels_among_many_rows_get_a_sample_of_their_own_and_true_ones_all_stay(lower_limit, method, step, kept):
    lower_limit()
    labels = SURROGATE | {"labels": np.where(np.arange(ROWS)[:, None] % step, 9, NOISY).astype(np.int8)}
    fitting = "truth" if method == "pcbm" else "labeller"
    evidence = loaded(ACTIVATIONS, surrogate=labels, hold=fitting, reading={"label_codes": {9: "unknown"}})
    assert len(evidence.samples) < ROWS / 2
    np.testing.assert_array_equal(
        evidence.surrogate.scores[evidence.samples.positions % step == 0],
        NOISY[[row for row in evidence.samples.positions if row % step == 0]],
    )
    with pytest.warns(UserWarning, match="too many to hold"):
        model = fit_model(ACTIVATIONS, labels, method=method, label_codes={9: "unknown"})
    assert len(model.fitted[0].ids) == kept


def test_wide_activations_are_sampled_too_and_no_class_is_lost(lower_limit, monkeypatch):
    lower_limit()
    monkeypatch.setattr(sampling, "HELD_CELLS", 4 * SAMPLE)
    assert len(loaded(VALUES[:, :4], surrogate=NOISY[:, :1], hold="labeller").samples) == ROWS
    held = loaded(VALUES, surrogate=NOISY[:, :1], hold="labeller").samples.positions
    assert len(held) == SAMPLE
    classes = np.where(np.arange(ROWS) == np.setdiff1d(np.arange(ROWS), held)[0], "rare", "common")
    assert len(set(loaded(VALUES, classes=classes, hold="labeller").samples.codes)) == 2


def test_a_repair_on_a_sample_keeps_every_true_label_and_records_their_whole_groups(lower_limit):
    groups = pd.Series(np.arange(ROWS) // 2, IDS)
    given = {"classes": CLASSES, "groups": groups, "model": MODEL}
    with warnings.catch_warnings(action="ignore"):
        whole = repair(ACTIVATIONS, SURROGATE, LABELLED, **given)
    lengths = lower_limit()
    with pytest.warns(UserWarning) as said:
        part = repair(ACTIVATIONS, SURROGATE, LABELLED, **given)
    assert f"uses {max(lengths):,} rows: each one that has a true label" in " ".join(str(each.message) for each in said)
    assert max(lengths) <= SAMPLE + len(LABELLED)
    assert part.evaluation["n_truth"].tolist() == whole.evaluation["n_truth"].tolist() == [len(LABELLED)] * 3
    assert quality(part) == pytest.approx(quality(whole), abs=0.02)
    assert fitted_rows(part, EVERY_ROW)[0][np.arange(ROWS) % 40 < 2].all()


def test_a_group_counts_as_fitted_through_a_row_that_is_not_held(lower_limit):
    lower_limit()
    evidence = loaded(ACTIVATIONS, groups=pd.Series(np.arange(ROWS) // 4, IDS), hold="labeller")
    by_concept = (np.arange(ROWS)[:, None] % [8, 12, 16]) == 0
    model = replace(MODEL, fitted=(FittedRows.of(EVERY_ROW.activations, by_concept, np.arange(ROWS) % 20 == 0),))
    assert len(evidence.samples) == SAMPLE
    for found, expected in zip(fitted_held_rows(model, evidence), fitted_rows(model, evidence.population), strict=True):
        np.testing.assert_array_equal(found, expected[evidence.samples.positions])


def test_a_shift_repair_samples_both_sets(lower_limit):
    target = VALUES + 2 * np.eye(18, dtype=np.float32)[0] + 2 * np.pad(TRUTH[["a"]], ((0, 0), (0, 17)))
    whole = repair_shift(MODEL, VALUES, target)
    lengths = lower_limit()
    with pytest.warns(UserWarning, match="a uniform sample of 1,000 rows") as said:
        part = repair_shift(MODEL, VALUES, target)
    assert (len(said), max(lengths)) == (2, SAMPLE)
    assert part.evaluation["action"][0] == whole.evaluation["action"][0] == "threshold re-fitted"
    np.testing.assert_allclose(part.layers[0].bias, whole.layers[0].bias, atol=0.2)


@pytest.mark.skipif(not hasattr(mmap, "MADV_DONTNEED"), reason="pages can't be released here")
@pytest.mark.parametrize("mode", ["r", "c"])
def test_a_mapped_file_reads_the_same_in_blocks_and_keeps_changes_made_in_memory(tmp_path, monkeypatch, mode):
    monkeypatch.setattr(parallel, "_LARGE_FILE", 0)
    monkeypatch.setattr(parallel, "BLOCK_CELLS", 20_000)
    np.save(tmp_path / "values.npy", VALUES)
    mapped, expected, rows = np.load(tmp_path / "values.npy", mmap_mode=mode), VALUES.copy(), np.array([5000, 7, 7])
    if mode == "c":
        mapped[7] = expected[7] = 1
    np.testing.assert_array_equal(parallel.map_rows(np.negative, mapped), -expected)
    np.testing.assert_array_equal(parallel.take_rows(mapped, rows), expected[rows])


@pytest.mark.slow
def test_a_study_on_a_sample_says_so_and_is_close_to_the_whole_one(here, lower_limit, monkeypatch, capsys):
    np.savez("activations.npz", **ACTIVATIONS)
    order = RNG.permutation(ROWS)
    np.savez("scores.npz", labels=NOISY[order], ids=np.array(IDS)[order], names=NAMES)
    LABELLED.reindex(IDS).assign(**{"class": CLASSES, "split": SPLIT})[::-1].to_csv("labels.csv", index_label="id")
    config = {
        "seeds": [0],
        "datasets": {"task": {"kind": "arrays", "path": "activations.npz", "labels": "labels.csv"}},
        "labellers": {"given": {"kind": "file", "path": "scores.npz"}},
        "models": {"vlg": {"method": "vlgcbm", "source": "given"}},
        "experiments": {
            "table": {"kind": "faithfulness"},
            "errors": {"kind": "surrogate_errors", "labellers": ["given"], "images": 3000},
        },
    }
    whole = studies.run_here(config | {"study": "whole"}, until="collect_tables")
    assert "too many" not in capsys.readouterr().out
    flips = Flips(kind="flips", rate=0.3)

    def flipped(root):
        (store,) = (root / "activations").glob("*.zarr")
        task = StudyInputs("task", {"noise": flips}, {"task": root / "truth/task"}, {"task": store}, {})
        return task.labelled_task("noise", 0).surrogate.scores[task.task.truth.rows]

    expected, lengths, read = flipped(whole), lower_limit(), StoredRows.__getitem__

    def noted(store, rows):
        found = read(store, rows)
        lengths.extend([len(found)] if store.shape == NOISY.shape else [])
        return found

    monkeypatch.setattr(StoredRows, "__getitem__", noted)
    studies.run_here(config | {"study": "part"}, until="import_labels")
    assert max(lengths) == 4096  # a chunk of the store
    lengths.clear()
    part = studies.run_here(config | {"study": "part"}, until="collect_tables")
    assert max(lengths) <= SAMPLE + len(LABELLED)
    assert "Note: Large dataset 'task': These 6,000 rows of 3 concepts" in capsys.readouterr().out
    assert len(pd.read_csv(part / "truth/task/concepts.csv")) == len(LABELLED)
    (saved,) = part.glob("models/*/seed0.safetensors")
    assert 0.8 * SAMPLE <= len(load_saved(saved).fitted[0].ids) <= 0.8 * SAMPLE + len(LABELLED)
    np.testing.assert_array_equal(flipped(part), expected)
    for name, columns, tolerance in (
        ("faithfulness", ["auroc_task", "acc_task", "acc_head", "cosine"], 0.05),
        ("surrogate_errors", ["n_truth", "error", "rho_absolute"], 1e-6),
    ):
        ours, theirs = (pd.read_csv(root / f"tables/{name}.csv")[columns] for root in (part, whole))
        pd.testing.assert_frame_equal(ours, theirs, atol=tolerance)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", ["lfcbm", "vlgcbm", "repair"])
@pytest.mark.slow
def test_faint_concepts_are_learnt_from_every_row(lower_limit, method):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(30_000, 18)) @ (np.eye(18) + 0.1) + 3).astype(np.float32)
    planted = np.linalg.solve(np.eye(18) + 0.1, rng.normal(size=(18, 3))).T
    signal = (values - 3) @ planted.T
    labels = (0.04 * signal + rng.normal(size=signal.shape) > 0) * 1.0
    labels[rng.random(labels.shape) < 0.1] = np.nan

    def cosines():
        if method == "repair":
            model = repair(values, labels, np.where(np.arange(30_000)[:, None] < 30, signal > 0, np.nan))
        else:
            model = fit_model(values, labels, method=method)
        return np.diag(np.corrcoef(model.project(values), signal, rowvar=False)[:3, 3:])

    in_memory = cosines()
    lengths = lower_limit()
    assert cosines().mean() >= in_memory.mean() - 0.02
    assert method == "repair" or max(lengths) < 2 * SAMPLE  # this table of true labels is read whole


@pytest.mark.parametrize("l1_ratio", [0.99, 0])
def test_a_streamed_head_is_the_one_that_all_rows_give_in_memory(l1_ratio):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(20_000, 40)) @ (np.eye(40) + 0.2)
    codes = (scores @ rng.normal(size=(40, 12)) * 0.1 + rng.gumbel(size=(20_000, 12))).argmax(axis=1)
    blocks = [partial(lambda rows: (scores[rows], codes[rows]), rows) for rows in np.split(np.arange(1000, 20_000), 4)]
    whole = fit_elastic_net(scores, codes, 12, l1_ratio=l1_ratio)
    sampled = fit_elastic_net(scores[:1000], codes[:1000], 12, l1_ratio=l1_ratio)
    streamed = fit_elastic_net(scores[:1000], codes[:1000], 12, l1_ratio=l1_ratio, further=blocks)
    agreement = [(head(scores).argmax(axis=1) == whole(scores).argmax(axis=1)).mean() for head in (sampled, streamed)]
    assert agreement[0] < 0.8
    assert agreement[1] > 0.99
    assert streamed.converged


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", ["vlgcbm", "repair"])
def test_a_head_learns_from_every_row(lower_limit, method):
    lower_limit()
    labelled = np.flatnonzero(TRUTH.index.isin(LABELLED.index)) if method == "repair" else np.empty(0, dtype=int)
    held = sampling.holding_to_fit(EVERY_ROW, 3, labelled)[0].positions
    classes = TRUTH["a"].where(~np.isin(np.arange(ROWS), held), TRUTH["b"]).astype(int)  # the sample misleads
    if method == "repair":
        model = repair(ACTIVATIONS, SURROGATE, LABELLED, classes=classes)
    else:
        model = fit_model(ACTIVATIONS, SURROGATE, method=method, classes=classes)
    assert (np.array(model.class_names, int)[model.logits(VALUES).argmax(axis=1)] == TRUTH["a"]).mean() > 0.85


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_concept_that_the_sample_misses_is_kept(lower_limit):
    lower_limit()
    held = sampling.holding_to_fit(EVERY_ROW, 3, np.empty(0, dtype=int), [np.arange(ROWS)])[0].positions
    labels = NOISY.copy()
    labels[:, 2] = (VALUES[:, 5] > 2.5) & ~np.isin(np.arange(ROWS), held)
    for method in ("lfcbm", "vlgcbm"):
        model = fit_model(ACTIVATIONS, SURROGATE | {"labels": labels}, method=method)
        assert model.concept_names == NAMES
        assert np.corrcoef(model.project(VALUES)[:, 2], VALUES[:, 5])[0, 1] > 0.7
