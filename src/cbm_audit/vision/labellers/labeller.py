"""Vision-language models that score images for concepts (the paper's Appendix A.4)."""

from collections.abc import Callable
from typing import Any, Protocol

import torch
from PIL import Image


class Labeller(Protocol):
    """`scorer(prompts)(embed(batch))` gives (images, concepts) scores. `embed` must not depend on the prompts."""

    module: torch.nn.Module

    def prepare(self, image: Image.Image) -> Any: ...

    def embed(self, batch: Any) -> Any: ...

    def scorer(self, prompts: list[str]) -> Callable[[Any], torch.Tensor]:
        """Raises InputError for a prompt that the model can't read whole."""
        ...
