"""P(yes) from a generative vision-language model (Eq. 20), as a share of P(yes) + P(no)."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from cbm_audit.core.errors import InputError
from cbm_audit.core.settings import ModelName, Template
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.labellers.labeller import NetworkSettings
from cbm_audit.vision.runtime import loading, probe_image
from cbm_audit.vision.weights import from_pretrained

_QUESTIONS_PER_PASS = 64


class QuestionSettings(NetworkSettings):
    kind: Literal["vqa"]
    model: ModelName = "HuggingFaceTB/SmolVLM-256M-Instruct"
    template: Template = "Is the concept '{concept}' present in this image? Answer Yes or No."

    def load(self) -> QuestionAnswerer:
        with loading(self.model):
            return QuestionAnswerer(str(self.model))

    def corrections(self) -> list[str]:
        return [] if self._is_smolvlm() else ["could pack questions for a model that then answers otherwise"]

    def _is_smolvlm(self) -> bool:
        with suppress(OSError, ValueError, KeyError):
            return json.loads(Path(self.model, "config.json").read_bytes())["model_type"] in ("idefics3", "smolvlm")
        return "smolvlm" in str(self.model).lower()

    def extra_memory_mb(self) -> int:
        """Estimate the memory at four bytes a weight, where the name says how many billions there are."""
        billions = re.search(r"(?i)(\d+(?:\.\d+)?)b\b", Path(self.model).name)
        return round(4000 * float(billions[1])) if billions else 0


@dataclass(frozen=True)
class _Packing:
    """Questions that follow one copy of the image and of their common beginning."""

    first: str
    endings: list[list[int]]


class QuestionAnswerer:
    def __init__(self, name: str) -> None:
        from transformers import AutoModelForImageTextToText, AutoProcessor

        self.processor = AutoProcessor.from_pretrained(name)
        if not getattr(self.processor, "chat_template", None):
            raise InputError(f"{name} has no chat template, so it can't be asked questions. Use an instruct model.")
        images = self.processor.image_processor
        if hasattr(images, "do_image_splitting"):
            images.do_image_splitting = False  # tiles would cost 17 times as much
            if hasattr(images, "max_image_size"):
                images.size = dict(images.max_image_size)
        self.module = from_pretrained(AutoModelForImageTextToText, name)
        self.yes, self.no = self._answer_tokens("yes"), self._answer_tokens("no")

    def _answer_tokens(self, word: str) -> list[int]:
        spellings = [space + spelt for space in ("", " ") for spelt in (word, word.capitalize())]
        encoded = [self.processor.tokenizer(text, add_special_tokens=False)["input_ids"] for text in spellings]
        if not (tokens := sorted({ids[0] for ids in encoded if len(ids) == 1})):
            raise InputError(f"The model has no single token for {word!r}, so P(yes) is undefined. Use another model.")
        return tokens

    def prepare(self, image: Image.Image) -> Image.Image:
        return image

    def embed(self, batch: list[Image.Image]) -> list[Image.Image]:
        return batch

    def _chat(self, question: str) -> str:
        message = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}
        return self.processor.apply_chat_template([message], add_generation_prompt=True)

    def _inputs(self, image: Image.Image, question: str) -> Any:
        return self.processor(text=[self._chat(question)], images=[[image]], return_tensors="pt").to(self.module.device)

    def _yes_share(self, logits: torch.Tensor) -> torch.Tensor:
        logits = logits.float()
        return (logits[:, self.yes].logsumexp(1) - logits[:, self.no].logsumexp(1)).sigmoid()

    def _logits_one_by_one(self, image: Image.Image, questions: list[str]) -> torch.Tensor:
        logits = [self.module(**self._inputs(image, question), logits_to_keep=1).logits[0] for question in questions]
        return torch.cat(logits)

    def ask_one_by_one(self, image: Image.Image, questions: list[str]) -> torch.Tensor:
        return self._yes_share(self._logits_one_by_one(image, questions))

    def _packing(self, questions: list[str]) -> _Packing:
        tokens = [self.processor.tokenizer(self._chat(question))["input_ids"] for question in questions]
        shared = sum(
            1 for _ in takewhile(lambda same: len(set(same)) == 1, zip(*(ids[:-1] for ids in tokens), strict=False))
        )
        return _Packing(questions[0], [ids[shared:] for ids in tokens])

    def _logits_together(self, image: Image.Image, packing: _Packing) -> torch.Tensor:
        """Get all logits in one pass. Each ending attends to the shared part and itself, as it would alone."""
        inputs, device = self._inputs(image, packing.first), self.module.device
        parts = [inputs["input_ids"][0, : -len(packing.endings[0])].tolist(), *packing.endings]
        owner = torch.tensor([number for number, part in enumerate(parts) for _ in part], device=device)
        positions = [
            place + (len(parts[0]) if number else 0) for number, part in enumerate(parts) for place in range(len(part))
        ]
        visible = ((owner[:, None] == owner) | (owner == 0)).tril()
        inputs["input_ids"] = torch.tensor([[token for part in parts for token in part]], device=device)
        inputs["attention_mask"] = torch.where(visible, 0.0, float("-inf"))[None, None]
        last = torch.tensor(np.cumsum([len(part) for part in parts])[1:] - 1, device=device)
        output = self.module(
            **inputs, position_ids=torch.tensor([positions], device=device), logits_to_keep=last, use_cache=False
        )
        return output.logits[0]

    def can_share(self, questions: list[str]) -> bool:
        """Whether packed questions get the same answers as single ones, which some attention schemes prevent."""
        image, probe = probe_image(), [questions[0], questions[-1]]
        try:
            together = self._logits_together(image, self._packing(probe))
        except (RuntimeError, ValueError, TypeError, IndexError):
            return False
        # Logits, since a confident answer has the same probability however wrong they are.
        return torch.allclose(together, self._logits_one_by_one(image, probe), rtol=0, atol=2e-3)

    def scorer(self, prompts: list[str]) -> Callable[[list[Image.Image]], torch.Tensor]:
        with loading(self.module.name_or_path):  # a model that can't answer at all fails here, before any long job
            self.ask_one_by_one(probe_image(), prompts[:1])
        if len(prompts) == 1 or not self.can_share(prompts):
            print("Asking each question in a pass of its own.", flush=True)
            return lambda batch: torch.stack([self.ask_one_by_one(image, prompts) for image in batch])
        groups = np.array_split(np.array(prompts, dtype=object), -(-len(prompts) // _QUESTIONS_PER_PASS))
        packings = [self._packing(list(group)) for group in groups]
        return lambda batch: torch.stack(
            [self._yes_share(torch.cat([self._logits_together(image, each) for each in packings])) for image in batch]
        )
