"""How concept names become the text that a model reads."""

from typing import ClassVar

from pydantic import Field

from cbm_audit.core.errors import InputError, choices
from cbm_audit.core.settings import Name, Section, Template
from cbm_audit.core.types import name_key


class Prompting(Section):
    concepts: Name | None = None
    template: Template = "{concept}"
    prompts: dict[str, str] = Field(default_factory=dict)

    refers_to: ClassVar = {"concepts": "concept list"}

    def prompts_for(self, concepts: list[str], owner: str) -> list[str]:
        """The template filled with each concept's wording: its entry in `prompts`, or else its name."""
        wording = {name_key(name): text for name, text in self.prompts.items()}
        for name in sorted(wording.keys() - set(map(name_key, concepts))):
            raise InputError(f"The prompts of {owner} name {name!r}, which is no concept. {choices(name, concepts)}")
        return [self.template.replace("{concept}", wording.get(name_key(name), name)) for name in concepts]
