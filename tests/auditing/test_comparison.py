import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_1samp
from sklearn.metrics import roc_auc_score
from support.planted import named

from cbm_audit import InputError, audit, compare

RNG = np.random.default_rng(0)
IDS = [f"image{row}" for row in range(500)]
TRUTH = named((RNG.random((500, 3)) < 0.4) * 1.0, IDS)
NOISE = RNG.normal(size=(500, 1)) + RNG.normal(size=(500, 3)) / 2  # shared, so the concepts' gains are correlated
WEAK, BETTER = TRUTH + NOISE, 1.3 * TRUTH + NOISE + RNG.normal(size=(500, 1)) / 3


def test_the_paired_interval_matches_a_bootstrap_whatever_the_order_of_rows_and_concepts():
    shuffled = BETTER.sample(frac=1, random_state=0)[["c", "a", "b"]].assign(extra=0.0)
    table = compare({"weak": audit(scores=WEAK, truth=TRUTH), "better": audit(scores=shuffled, truth=TRUTH)}).table

    def gain(rows):
        return np.diff([roc_auc_score(TRUTH.values[rows], s.values[rows]) for s in (WEAK, BETTER)]).item()

    low, high = np.quantile([gain(RNG.integers(500, size=500)) for _ in range(300)], [0.025, 0.975])
    assert table["auroc_gain"][1] == pytest.approx(gain(slice(None)))
    assert table.loc[1, ["auroc_gain_low", "auroc_gain_high"]].tolist() == pytest.approx([low, high], abs=0.005)
    assert np.isnan(table["auroc_gain"][0])
    assert table["n_shared"].tolist() == [3, 3]


def test_a_concept_with_too_few_labels_is_in_no_mean():
    truth = TRUTH.assign(c=np.arange(500) < 3)
    table = compare({"weak": audit(scores=WEAK, truth=truth), "better": audit(scores=BETTER, truth=truth)}).table
    assert table["n_shared"].tolist() == [2, 2]
    assert table["auroc"].diff()[1] == pytest.approx(table["auroc_gain"][1])


def test_labellers_compare_with_models_and_names_stay_text(tmp_path):
    values = pd.DataFrame(WEAK.values, IDS)
    name = "=50% of a_b & \\input{x}"
    comparison = compare({name: audit(scores=WEAK, truth=TRUTH), "x": audit(values, surrogate=TRUTH, truth=TRUTH)})
    assert comparison.table["auroc"][1] == 1
    comparison.save(tmp_path)
    assert pd.read_csv(tmp_path / "comparison.csv")["name"][0] == f"'{name}"
    assert r"=50\% of a\_b \& \textbackslash{}input\{x\} &" in (tmp_path / "comparison.tex").read_text()
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"scores": WEAK, "truth": 1 - TRUTH}, "different true labels"),
        ({"scores": WEAK}, "no concept of 'b' was measured"),
        ({"scores": WEAK.add_prefix("x"), "truth": TRUTH.add_prefix("x")}, "share no measured concept"),
    ],
)
def test_audits_that_cannot_be_compared(other, message):
    with pytest.raises(InputError, match=message):
        compare({"a": audit(scores=WEAK, truth=TRUTH), "b": audit(**other)})


@pytest.mark.parametrize(
    ("first", "second", "noise"),
    [(slice(270), slice(230, 500), 0.01), (slice(250), slice(249, 500), 0.01), (slice(270), slice(500), 0)],
)
def test_sites_that_share_some_images_are_each_judged_on_their_own(first, second, noise):
    scores = NOISE + TRUTH * np.where(np.arange(500) < 270, 4, 0.3)[:, None]
    sites = {"first": scores[first], "second": scores[second] + noise}
    found = compare({name: audit(scores=own, truth=TRUTH.loc[own.index]) for name, own in sites.items()})
    expected = [roc_auc_score(TRUTH.loc[own.index], own) for own in sites.values()]
    assert found.table["auroc"].tolist() == pytest.approx(expected)
    assert found.table["n_rows"].tolist() == [len(own) for own in sites.values()]
    assert "unpaired" in repr(found)


def test_runs_give_means_spreads_and_an_interval_for_both_seeds_and_images(tmp_path):
    classes = TRUTH["a"].to_numpy().astype(int)
    given = {"truth": TRUTH, "classes": classes, "head": lambda scores: scores[:, 0] - 1}
    scores = {"theirs": [gap * TRUTH + NOISE for gap in (1, 1.5)], "ours": [gap * TRUTH + NOISE for gap in (2, 3, 5)]}
    found = compare({name: [audit(scores=own, **given) for own in runs] for name, runs in scores.items()})
    areas = [np.array([roc_auc_score(TRUTH, own) for own in runs]) for runs in scores.values()]
    right = [np.mean([((own["a"] > 1) == classes).mean() for own in runs]) for runs in scores.values()]
    ours = found.table.iloc[1]
    assert found.table["n_runs"].tolist() == [2, 3]
    assert [ours["auroc"], ours["auroc_sd"]] == pytest.approx([areas[1].mean(), areas[1].std(ddof=1)])
    assert [ours["auroc_gain"], ours["acc_head_gain"]] == pytest.approx(
        [areas[1].mean() - areas[0].mean(), np.diff(right)[0]]
    )
    by_seeds = np.hypot(*(np.ptp(ttest_1samp(own, 0).confidence_interval()) / 2 for own in areas))
    assert by_seeds < ours["auroc_gain_high"] - ours["auroc_gain"] < by_seeds + 0.01
    row = found.concepts.query("name == 'ours' and concept == 'b'").iloc[0]
    assert row[["verdict", "n_faithful", "verdict_holds"]].tolist() == ["at risk", 2, False]
    assert "The runs of 'ours' give different verdicts" in repr(found)
    found.save(tmp_path)
    assert rf"$\pm$ {ours['auroc_sd']:.3f}" in (tmp_path / "comparison.tex").read_text()


def test_identical_runs_have_the_interval_of_one():
    weak, better = audit(scores=WEAK, truth=TRUTH), audit(scores=BETTER, truth=TRUTH)
    once, several = (compare({"a": a, "b": b}).table for a, b in ((weak, better), ([weak] * 2, [better] * 3)))
    assert several["auroc_gain_low"][1] == pytest.approx(once["auroc_gain_low"][1])
    assert np.isnan(once["auroc_sd"]).all()
