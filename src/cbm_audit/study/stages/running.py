"""Where and how a stage runs a network."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

from cbm_audit.storage.store_writer import Recheck
from cbm_audit.study.stages.arguments import Runtime, StoreTarget
from cbm_audit.vision.backbones.backbone import Code
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.precision import fastest_precision, hold_in_bfloat16, tolerance_of
from cbm_audit.vision.runtime import Runner, device_kind, running


def row_ranges(todo: list[slice]) -> Iterator[range]:
    return (range(rows.start, rows.stop) for rows in todo)


@dataclass(frozen=True)
class Arithmetic:
    """The precision of one store, with `auto` decided."""

    precision: str
    is_auto: bool

    @classmethod
    def of(cls, store: StoreTarget, wanted: str, runtime: Runtime) -> Arithmetic:
        if wanted != "auto":
            return cls(wanted, is_auto=False)
        return cls(store.settle("precision", lambda: fastest_precision(device_kind(runtime.device))), is_auto=True)

    @property
    def details(self) -> dict[str, str]:
        """What the store must record beyond its settings."""
        return {"precision": self.precision} if self.is_auto else {}

    @property
    def rounds_weights(self) -> bool:
        return self.is_auto and self.precision == "bfloat16"

    def recheck(self, code: Code) -> Recheck | None:
        """Return a check of stored rows for a user's own network, since the code that it imports isn't watched."""
        return None if code == "built in" else Recheck(tolerance_of(self.precision))

    def running(self, runtime: Runtime, threads: int, thread_safe: bool) -> AbstractContextManager[Runner]:
        return running(runtime.device, self.precision, runtime.batch_size, threads, thread_safe, runtime.engine)

    def round_weights(self, module: torch.nn.Module) -> None:
        """Call this last: digests and text embeddings come from the float32 weights."""
        if self.rounds_weights:
            hold_in_bfloat16(module)
