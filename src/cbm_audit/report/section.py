"""A part of an audit's page that a check renders by itself."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Section:
    title: str
    html: str  # from an autoescaping template: the page shows it as it is
