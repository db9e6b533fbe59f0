"""What every labeller that runs a network has: its settings, and the network that they load."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Protocol, Self

from PIL import Image

from cbm_audit.core.prompting import Prompting
from cbm_audit.core.settings import Count, Precision, Threshold
from cbm_audit.vision.backbones.backbone import Backbone
from cbm_audit.vision.corrections import Correctable
from cbm_audit.vision.deferred import torch


class Labeller(Protocol):
    """`scorer(prompts)(embed(batch))` gives (images, concepts) scores. `embed` must not depend on the prompts."""

    module: torch.nn.Module

    @property
    def prepare(self) -> Callable[[Image.Image], Any]: ...

    def embed(self, batch: Any) -> Any: ...

    def scorer(self, prompts: list[str]) -> Callable[[Any], torch.Tensor]:
        """Return the function that scores embeddings. Raise InputError for a prompt that can't be read whole."""
        ...


class NetworkSettings(Prompting, Correctable):
    images: Count | None = None
    precision: Precision = "float32"
    threshold: Threshold = 0.5

    # Under a minute's work on a laptop, which is the most that a kill can cost.
    chunk_rows: ClassVar[int] = 16
    thread_safe: ClassVar[bool] = False  # whether several threads may send images through it at once

    @abstractmethod
    def load(self) -> Labeller: ...

    def keeps_embeddings(self) -> bool:
        """Whether the output of `embed` is stored, so that a new prompt sends no image through the network."""
        return False

    def can_read(self, backbone: Backbone) -> bool:
        """Whether that backbone's activations are this labeller's image embeddings."""
        return False

    def can_share(self, other: object) -> bool:
        """Whether that labeller's image embeddings are this one's."""
        return False

    def extra_memory_mb(self) -> int:
        """Return the memory to ask a cluster for, beyond what suits a small model."""
        return 0

    def for_scores(self) -> Self:
        return self.without("threshold", "keep_embeddings", "concepts")

    def for_embeddings(self) -> Self:
        return self.for_scores().without("template", "prompts", "reword", "similarity")
