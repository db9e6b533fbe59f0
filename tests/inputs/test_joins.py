import numpy as np
import pandas as pd
import pytest
from support.planted import concepts_in_features, named

from cbm_audit import InputError, audit, domain_divergence, surrogate_errors

VALUES, TRUTH, _ = concepts_in_features(rows=60, width=5, count=3)
IDS = [f"dir/{row}.jpg" for row in range(60)]
WITH_IDS = pd.DataFrame(VALUES, index=IDS)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def errors(activations, surrogate, truth):
    table = surrogate_errors(activations, surrogate, truth).table
    return table["error"].tolist(), table["n_truth"].tolist()


def test_rows_join_by_id_and_concepts_by_name():
    truth = (
        named(TRUTH, [name.replace("/", "\\") for name in IDS])
        .sample(40, random_state=0)[["c", "a"]]
        .rename(columns=str.upper)
    )
    np.testing.assert_equal(errors(WITH_IDS, named(TRUTH, IDS)[::-1], truth), ([0, np.nan, 0], [40, 0, 40]))


def test_a_pandas_index_counts_rows_of_bare_activations():
    assert errors(VALUES, TRUTH, named(TRUTH).sample(30, random_state=0)) == ([0] * 3, [30] * 3)


def test_default_column_names_that_were_reordered_still_match():
    assert errors(VALUES, pd.DataFrame(TRUTH), pd.DataFrame(TRUTH)[[2, 0, 1]])[0] == [0] * 3


def test_a_category_that_the_labeller_never_chose_is_absent_but_another_spelling_is_not():
    truth = pd.DataFrame({"colour": ["dark red", "blue"] * 30})
    table = audit(VALUES, surrogate=truth.assign(colour="blue"), truth=truth).concepts.set_index("concept")
    assert table.loc["colour=dark red", "miss_rate"] == 1
    report = audit(VALUES, surrogate=truth.replace("dark red", "dark_red"), truth=truth)
    assert report.concepts["agreement"][0] == 1
    assert report.concepts["verdict"].tolist()[1:] == ["not measurable", "not measurable"]
    assert "spell them alike" in report.warnings[0]


def test_assumptions_about_order_are_warned_of():
    with pytest.warns(UserWarning, match="taken to be in the order of surrogate"):
        surrogate_errors(VALUES, named(TRUTH, IDS), TRUTH)
    assert "1 ids of truth aren't in activations" in audit(WITH_IDS[1:], truth=named(TRUTH, IDS)).warnings[0]


@pytest.mark.parametrize(
    ("activations", "surrogate", "truth", "message"),
    [
        (VALUES, TRUTH, TRUTH[:50], "truth has 50 rows and no ids, but activations has 60"),
        (WITH_IDS, TRUTH, named(TRUTH, [f"x{row}" for row in range(60)]), "share no id"),
        (VALUES, named(TRUTH, IDS), named(TRUTH, IDS)[::-1], "different orders"),
        (VALUES, TRUTH, named(TRUTH, IDS)[:20], "has 60 rows and no ids"),
        (VALUES, TRUTH, named(TRUTH)[::-1], "shuffled"),
        (pd.DataFrame(VALUES)[::-1], TRUTH, named(TRUTH), "shuffled row numbers"),
        (pd.DataFrame(VALUES).assign(id=range(1, 61)), TRUTH, named(TRUTH)[5:30], "could hold row numbers"),
        (VALUES, named(TRUTH), named(TRUTH).add_prefix("has "), "share no concept name"),
        (VALUES, TRUTH[:, :2], named(TRUTH), "2 unnamed concepts"),
    ],
)
def test_a_mismatch_is_an_error(activations, surrogate, truth, message):
    with pytest.raises(InputError, match=message):
        surrogate_errors(activations, surrogate, truth)


def test_features_in_another_order_are_refused():
    with pytest.raises(InputError, match="order their columns differently"):
        domain_divergence(named(VALUES), named(VALUES).iloc[:, ::-1])
