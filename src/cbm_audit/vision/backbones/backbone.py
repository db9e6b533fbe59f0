"""What every kind of backbone has."""

from abc import abstractmethod
from pathlib import Path
from typing import Literal

from cbm_audit.core.settings import Precision
from cbm_audit.vision.corrections import Correctable
from cbm_audit.vision.encoders import AND, Network

# The user's file that defines a network; None if it is installed elsewhere, where edits aren't watched.
Code = Literal["built in"] | Path | None


class Backbone(Correctable):
    layer: str = "output"
    pooling: Literal["mean", "max", "cls", "flatten"] = "mean"
    precision: Precision = "float32"

    def code(self) -> Code:
        return "built in"

    def is_part_of(self, other: "Backbone") -> bool:
        """Whether the other backbone reads this one's layer among several, so that its pass serves both."""
        layers = other.layer.split(AND)
        return len(layers) > 1 and self.layer in layers and self.without("layer") == other.without("layer")

    def embeds_text(self) -> bool:
        """Whether text can be embedded in the space of its activations."""
        return False

    def is_thread_safe(self) -> bool:
        """Whether several threads may send images through it at once."""
        return False


class Pretrained(Backbone):
    """A backbone that the study doesn't train."""

    @abstractmethod
    def load(self) -> Network: ...
