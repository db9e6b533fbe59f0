"""How concept names become the text that a model reads."""

import re
from typing import ClassVar

from pydantic import Field

from cbm_audit.core.errors import InputError, choices
from cbm_audit.core.names import name_key
from cbm_audit.core.settings import Name, Section, Template


def in_words(name: str) -> str:
    """`has_wing_color::dark_blue` and `wing_color=dark blue` become "dark blue wing color". Plain words stay."""
    if not re.search(r"_|::|=", name):
        return name
    attribute, *value = re.split(r"::|=", name, maxsplit=1)
    attribute = re.sub(r"(?i)^has[_ ]", "", attribute)
    return " ".join(re.sub(r"::|[_=()]", " ", " ".join([*value, attribute])).split()) or name


class Prompting(Section):
    concepts: Name | None = None
    template: Template = "{concept}"
    prompts: dict[str, str] = Field(default_factory=dict)
    reword: bool = True

    refers_to: ClassVar = {"concepts": "concept list"}

    def reworded(self, concepts: list[str]) -> dict[str, str]:
        """The wording of each concept whose name `in_words` changes, and that `prompts` doesn't cover."""
        given = set(map(name_key, self.prompts))
        left = [name for name in concepts if self.reword and name_key(name) not in given]
        return {name: words for name in left if (words := in_words(name)) != name}

    def prompts_for(self, concepts: list[str], owner: str) -> list[str]:
        """The template filled with each concept's wording: its entry in `prompts`, or else its name in words."""
        wording = {name_key(name): text for name, text in (self.reworded(concepts) | self.prompts).items()}
        for name in sorted(wording.keys() - set(map(name_key, concepts))):
            raise InputError(f"The prompts of {owner} name {name!r}, which is no concept. {choices(name, concepts)}")
        return [self.template.replace("{concept}", wording.get(name_key(name), name)) for name in concepts]
