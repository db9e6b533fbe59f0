import pytest

from cbm_audit.core.prompting import Prompting, in_words


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("has_bill_shape::curved_(up_or_down)", "curved up or down bill shape"),
        ("cytoplasm_colour=light blue", "light blue cytoplasm colour"),
        ("has_long_tail", "long tail"),
        ("has a long, all-purpose  bill (curved)", "has a long, all-purpose  bill (curved)"),
    ],
)
def test_names_become_words(name, words):
    assert in_words(name) == words


def test_the_user_overrides_the_rule():
    names, settings = ["size=big", "wing_bar"], {"template": "a {concept}", "prompts": {"Size=Big": "giant"}}
    assert Prompting(**settings).prompts_for(names, "x") == ["a giant", "a wing bar"]
    assert Prompting(**settings, reword=False).prompts_for(names, "x") == ["a giant", "a wing_bar"]
