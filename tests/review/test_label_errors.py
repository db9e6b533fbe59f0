"""Slips, repeated questions, several raters and rivals in a review."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from support.reviews import answered, finish

from cbm_audit import InputError, Review, audit, repair
from cbm_audit.review import sampling
from cbm_audit.stats import label_errors, stratified
from cbm_audit.stats.ranks import Ranking
from cbm_audit.storage.csv_files import write_csv
from cbm_audit.storage.review_file import AnswerFile, Draw


def planted(strength, count, prevalence=0.2, rows=1000):
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(rng.random((rows, count)) < prevalence).add_prefix("c") * 1.0
    return strength * truth + rng.normal(size=truth.shape), truth


def with_errors(folder, scores, truth, chances):
    review, rng = Review(folder, scores=scores), np.random.default_rng(1)
    for _ in range(6):
        review.answer(answered(review.questions(), (truth - (rng.random(truth.shape) < chances)).abs()))
    return review.report().concepts.set_index("concept")


def test_the_bootstraps_measures_are_those_of_a_ranking():
    rng = np.random.default_rng(0)
    scores, present = np.sort(rng.integers(9, size=50) * 1.0)[::-1], rng.random((50, 4)) < 0.4
    weights, ranking = rng.uniform(0.2, 9, (50, 4)), Ranking(scores)
    found = stratified._measures(scores, present, weights, 4)
    np.testing.assert_allclose(found[0], ranking.auroc(present.T, weights.T))
    np.testing.assert_allclose(found[1], ranking.average_precision(present.T, weights.T))


@pytest.mark.parametrize(("on_hard", "are_random"), [(0.1, True), (0.4, False)])
def test_the_slip_rate_is_right_although_surprises_are_asked_again_more_often(on_hard, are_random):
    rng = np.random.default_rng(0)
    strata = np.arange(6000)[:, None] % 2
    truth = rng.random(strata.shape) < np.where(strata, 0.9, 0.1)
    votes = (truth ^ (rng.random((3, *truth.shape)) < np.where(truth == strata, 0.1, on_hard))) * 1.0
    votes[1:, (votes[0] == strata) & (rng.random(truth.shape) < 0.9)] = np.nan
    found = label_errors.label_errors_in(votes, strata)
    assert found.are_random.item() == are_random
    assert (found.rates.item() == pytest.approx(0.1, abs=0.02)) == are_random


def test_a_repeat_has_the_chance_that_is_recorded():
    strata = np.zeros(100, dtype=int)
    earlier = [Draw(n, 0, n, 0, 0, "new", None, False, {"a": "absent" if n else "present"}) for n in range(20)]
    rng = np.random.default_rng(0)
    rounds = pd.DataFrame([sampling.repeats(strata, earlier, 0, True, rng) for _ in range(300)])
    assert rounds.mean().sort_index().tolist() == [1] + [0.25] * 19
    assert rounds.notna().mean().tolist() == pytest.approx(rounds.mean().tolist(), abs=0.08)


def test_slips_fail_no_good_concept_and_intervals_cover(tmp_path):
    scores, truth = planted(3, 8, prevalence=0.08)
    table = with_errors(tmp_path, scores, truth, 0.1)
    full = pd.Series({concept: roc_auc_score(truth[concept], scores[concept]) for concept in truth})
    assert "unfaithful" not in set(table["verdict"])
    assert ((table["auroc_low"] <= full) & (full <= table["auroc_high"])).sum() >= 7
    assert "noisy_labels" in set(table["cause"])
    assert set(table["n_raters"]) == {1}
    assert table["kappa"].mean() == pytest.approx(1 - 0.09 / (0.164 * 0.836), abs=0.15)


def test_raters_who_err_where_the_score_does_flatter_it_but_seldom_pass_it(tmp_path):
    scores, truth = planted(1.4, 8, prevalence=0.4)  # AUROC 0.84
    is_hard = (scores - 1.4 * truth) * (1 - 2 * truth) > 0.84  # a fifth of each side
    table = with_errors(tmp_path, scores, truth, np.where(is_hard, 0.4, 0.025))
    assert table["auroc"].mean() > 0.9
    assert (table["auroc_low"] < 0.84).sum() >= 7
    assert (table["verdict"] == "faithful").sum() <= 1


@pytest.mark.parametrize("reads", ["bird", "wing"])
def test_a_score_that_reads_its_companion_does_not_pass(tmp_path, reads):
    rng = np.random.default_rng(0)
    bird = rng.random(2000) < 0.35
    truth = pd.DataFrame({"wing": bird & (rng.random(2000) < 0.8), "bird": bird}) * 1.0
    scores = 6 * truth[[reads, "bird"]].set_axis(truth.columns, axis=1) + rng.normal(size=truth.shape)
    assert roc_auc_score(truth["wing"], scores["wing"]) > 0.93
    table = finish(Review(tmp_path, scores=scores), truth)
    assert table.loc["wing", "cause"] == ("reads_concept" if reads == "bird" else "")
    assert table.loc["bird", "verdict"] == "faithful"
    assert audit(scores=scores, truth=tmp_path).concepts["verdict"].tolist() == table["verdict"].tolist()


def test_raters_have_a_vote_each_and_corrections_are_kept_as_history(tmp_path):
    scores, truth = planted(4, 2)
    review = Review(tmp_path, scores=scores.set_axis([f"i{row}" for row in scores.index]))
    right = answered(review.questions(), truth.set_axis([f"i{row}" for row in scores.index]))
    review.answer(pd.concat([right.assign(rater="Ann"), right[:24].assign(rater="Bob", present=np.nan)]))
    review.answer(right[:24].assign(rater="Bob"))
    with pytest.raises(InputError, match="name is empty"):
        review.answer(right.assign(rater=" "))
    table = review.report().concepts
    assert (table["n_raters"].tolist(), table["kappa"].fillna(-1).tolist()) == ([2, 1], [1, -1])
    _, raters, answers, times = zip(*(e for e in AnswerFile(tmp_path).history() if e.draw == 1), strict=True)
    assert (raters, answers[1], answers[2]) == (("Ann", "Bob", "Bob"), "unsure", answers[0])
    assert abs(pd.Timestamp(times[0]) - pd.Timestamp.now("UTC")) < pd.Timedelta(hours=1)

    write_csv(review.answers(), tmp_path / "answers.csv")
    read = audit(scores=scores.set_axis([f"i{row}" for row in scores.index]), truth=tmp_path / "answers.csv").concepts
    columns = ["n_truth", "n_model_positives", "n_raters"]
    assert read[columns].values.tolist() == table[columns].values.tolist()


def test_version_1_is_read_unchanged_and_migrated_whole_by_the_first_change(tmp_path):
    def query(text):
        with closing(sqlite3.connect(file)) as database:
            return database.execute(text).fetchall()

    file = Path(shutil.copy(Path(__file__).parents[1] / "fixtures/review_v1.sqlite", tmp_path / "review.sqlite"))
    columns, content = "draw, concept, image, stratum, round, chance", file.read_bytes()
    kept = ["SELECT * FROM about", "SELECT * FROM images", "SELECT * FROM concepts"]
    before = [query(f"SELECT {columns}, answer FROM draws ORDER BY draw"), *map(query, kept)]
    table = Review(tmp_path).report().concepts
    assert file.read_bytes() == content

    with pytest.raises(ZeroDivisionError):  # a change that fails leaves version 1
        AnswerFile(tmp_path).add_rounds(None, lambda draws: 1 / 0)
    assert query("PRAGMA user_version") == [(1,)]
    AnswerFile(tmp_path).save_answers({})
    assert query("PRAGMA user_version") == [(2,)]
    after = query(f"SELECT {columns}, answer FROM draws LEFT JOIN answers USING (draw) ORDER BY draw")
    assert [after, *map(query, kept)] == before
    pd.testing.assert_frame_equal(Review(tmp_path).report().concepts, table)
    assert len(Review(tmp_path).questions())


def test_the_order_in_which_two_raters_answer_changes_nothing(tmp_path):
    (scores, truth), reports = planted(5, 1, 0.4), []
    wrong = (truth - (np.random.default_rng(1).random(truth.shape) < 0.2)).abs()
    for order in (1, -1):
        review = Review(tmp_path / str(order), scores=scores)
        asked = review.questions()
        frames = [answered(asked, truth).assign(rater="careful"), answered(asked, wrong).assign(rater="hasty")]
        review.answer(pd.concat(frames[::order]))
        reports.append(review.report().concepts[["verdict", "auroc", "kappa"]])
    pd.testing.assert_frame_equal(*reports)
    assert reports[0]["kappa"][0] < 0.95


def test_a_correction_reaches_a_question_that_was_repeated_but_sending_twice_is_none(tmp_path):
    scores, truth = planted(5, 1, 0.4)
    review = Review(tmp_path, scores=scores)
    first = review.questions()
    review.answer(answered(first, 1 - truth))
    second = answered(review.questions(), truth)
    for _ in range(2):
        review.answer(second)
        assert review.answers()["present"].isna().any()
    review.answer(answered(first, truth))
    answers = review.answers()
    assert answers["present"].tolist() == answered(answers[["id", "concept"]], truth)["present"].tolist()


def test_exported_answers_give_no_pass(tmp_path):
    scores, truth = planted(6, 1, 0.4)
    for name in ("labels.csv", "review-answers.csv"):
        write_csv(truth[:100].rename_axis("id").reset_index(), tmp_path / name)
    scores = scores.rename_axis("id").reset_index()
    assert audit(scores=scores, truth=tmp_path / "labels.csv").concepts["verdict"][0] == "faithful"
    report = audit(scores=scores, truth=tmp_path / "review-answers.csv")
    assert report.concepts["verdict"][0] == "not measurable"
    assert "give the review's folder" in " ".join(report.warnings)


def test_the_rows_that_a_repair_from_a_review_leaves_are_said_to_understate_it(tmp_path):
    values, truth = planted(3, 1, 0.04)
    review = Review(tmp_path, scores=values)
    finish(review, truth)
    for labels, is_warned in ((tmp_path, True), (truth.where(truth.index.to_series() < 300), False)):
        report = audit(values.values, model=repair(values.values, truth=labels), truth=truth)
        assert ("understate its precision" in " ".join(report.warnings)) == is_warned
