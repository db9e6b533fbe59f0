"""Where and how a stage runs a network."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from cbm_audit.storage.store_writer import Recheck
from cbm_audit.study.stages.arguments import Runtime, StoreTarget
from cbm_audit.vision.backbones.backbone import Code
from cbm_audit.vision.precision import fastest_precision, tolerance_of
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

    def recheck(self, code: Code) -> Recheck | None:
        """Return a check of stored rows for a user's own network, since the code that it imports isn't watched."""
        return None if code == "built in" else Recheck(tolerance_of(self.precision))

    @contextmanager
    def running(self, runtime: Runtime, threads: int, thread_safe: bool) -> Iterator[Runner]:
        with running(
            runtime.device, self.precision, runtime.batch_size, threads, thread_safe, runtime.engine
        ) as runner:
            yield replace(runner, rounds_weights=self.is_auto and self.precision == "bfloat16")
