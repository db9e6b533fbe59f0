"""Text on its way into a network."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cbm_audit.core.errors import InputError
from cbm_audit.vision.deferred import torch

TEXT_BATCH = 128


def too_long(text: str, tokens: int, limit: int) -> InputError:
    return InputError(f"The prompt {text!r} has {tokens} tokens, and the model reads at most {limit}. Shorten it.")


def text_embedder(
    module: Any, encode: Callable[[torch.Tensor], torch.Tensor], tokenize: Callable[..., torch.Tensor], limit: int
) -> Callable[[list[str]], torch.Tensor]:
    def embed_text(texts: list[str]) -> torch.Tensor:
        for text in texts:  # tokenizers cut silently; a text that was cut fills more of a longer context
            longer = tokenize([text], context_length=4 * limit)[0]
            if (longer[limit:] != longer[-1]).any():
                raise too_long(text, int((longer != longer[-1]).sum()), limit)
        tokens = tokenize(texts, context_length=limit).to(next(module.parameters()).device)
        return torch.cat([encode(batch) for batch in tokens.split(TEXT_BATCH)])

    return embed_text
