"""torch, imported when it is first used. A kind's settings can then sit beside its network and be read without it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["torch"]

if TYPE_CHECKING:
    import torch
else:

    class _Deferred:
        def __getattr__(self, name: str) -> Any:
            if name.startswith("__"):  # asked by tools that look through a module, and no reason to load torch
                raise AttributeError(name)
            return getattr(import_module("torch"), name)

    torch = _Deferred()
