"""Who may see what on the review page: the token, and several raters."""

from playwright.sync_api import expect
from support.review_page import app_for, press, saved, session, shown
from support.reviews import finish


def test_only_the_token_opens_it_and_only_drawn_images_are_served(truth):
    app = app_for()
    client, token = app.test_client(), f"?token={app.config['TOKEN']}"
    assert client.get(f"/image/1{token}").status_code == 404  # nothing is drawn yet
    assert "secret" not in client.post(f"/show{token}", json={}).text
    assert client.get(f"/image/1{token}").status_code == 200
    for path in ("/", "/image/1", "/report.html", "/review-answers.csv", "/image/1?token=wrong", "/?token=%C3%A9"):
        assert client.get(path).status_code == 403
    for path in ("/image/25", "/large/25", "/image/secret1.png", "/review.sqlite"):
        assert client.get(path + token).status_code == 404
    change = {"draw": 1, "answer": "present", "seen": None}
    assert client.post("/answers", json={"concept": 0, "changes": [change]}).status_code == 403
    for concept, wrong in ((0, {"answer": "maybe"}), (0, {"draw": 25}), (1, {})):
        assert (
            client.post(f"/answers{token}", json={"concept": concept, "changes": [change | wrong]}).status_code == 400
        )


def joined(page, name):
    page.locator("#newcomer").fill(name)
    page.keyboard.press("Enter")
    return page


def test_two_raters_judge_at_once_and_neither_sees_or_changes_the_others_answers(tab, address):
    ann, bob = press(tab(address), "Enter", *"ppc"), joined(tab(address), "ANN")
    expect(bob.locator("#taken")).to_contain_text("Ann has given answers")
    expect(joined(bob, "Bob").locator("#begin")).to_contain_text("Start as Bob")
    expect(bob.locator("#so-far")).to_be_hidden()
    assert shown(press(bob, "Enter")) == [None] * 24
    assert "Ann" not in bob.locator("body").inner_text()
    assert bob.evaluate("fetch(address('report.html')).then(reply => reply.status)") == 403
    for page, key in ((bob, "a"), (ann, "p"), (bob, "c"), (ann, "u"), (bob, "r")):
        page.bring_to_front()
        press(page, key)
    assert saved() == shown(ann) == ["present", "present", "unsure"] + [None] * 21
    assert saved("Bob") == shown(bob) == ["absent", "unsure"] + ["absent"] * 22
    table = bob.evaluate("fetch(address('review-answers.csv')).then(reply => reply.text())")
    assert (table.count("Bob"), table.count("Ann")) == (24, 0)
    assert shown(press(tab(f"{address}&rater=bOB"), "Enter", "[")) == shown(bob)


def test_a_second_rater_is_asked_everything_and_is_shown_no_verdict_before(truth):
    finish(session(), truth)
    app = app_for("unnamed")
    first, second = (
        app.test_client().post(f"/show?token={app.config['TOKEN']}{rater}", json={}).json
        for rater in ("", "&rater=Bob")
    )
    assert (first["grid"], second["grid"]["view"], second["saved"]) == (None, 0, {})
    assert [concept["verdict"] for concept in first["standing"]["concepts"]] == ["faithful", "unfaithful"]
    assert [(concept["verdict"], concept["reason"]) for concept in second["standing"]["concepts"]] == [(None, None)] * 2
