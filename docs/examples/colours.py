"""An example labeller, for vision/labellers. It scores red, green and blue by an image's mean colour.

It takes torch from `vision.deferred`, so that a config can be read without torch.
"""

from typing import Any, Literal

import numpy as np

from cbm_audit.vision.deferred import torch
from cbm_audit.vision.labellers.labeller import NetworkSettings


class ColourSettings(NetworkSettings):
    kind: Literal["colours"]

    def load(self) -> "Colours":
        return Colours()


class Colours:
    def __init__(self) -> None:
        self.module: torch.nn.Module = torch.nn.Identity()

    def prepare(self, image: Any) -> Any:
        return torch.from_numpy(np.array(image, dtype=np.float32))

    def embed(self, batch: Any) -> Any:
        return batch.mean(dim=(1, 2)).softmax(dim=1)

    def scorer(self, prompts: list[str]) -> Any:
        channels = [("red", "green", "blue").index(prompt) for prompt in prompts]
        return lambda shares: shares[:, channels]
