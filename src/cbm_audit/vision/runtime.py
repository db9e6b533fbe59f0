"""Devices, precision and batching, shared by everything that runs a network."""

from __future__ import annotations

import hashlib
import os
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from PIL import Image

from cbm_audit.core.errors import InputError, first_line
from cbm_audit.vision.deferred import torch

_LONGEST_WAIT = 12 * 3600  # seconds


@contextmanager
def loading(name: object) -> Iterator[None]:
    """Turn any failure to load a model into one clear InputError."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The model {str(name)!r} can't be loaded ({first_line(error)}). Check its name or path and your network; "
            "a gated model also needs `hf auth login`."
        ) from error


def device_kind(wanted: str) -> str:
    """Return the kind of device to use. "auto" takes CUDA, else MPS, else the CPU."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    kind, _, card = (next(name for name in present if present[name]) if wanted == "auto" else wanted).partition(":")
    if not present[kind] or (card and int(card) >= torch.cuda.device_count()):
        raise InputError(f"runtime.device is {wanted!r}, but torch finds no such device. Use 'auto' or 'cpu'.")
    return kind


@contextmanager
def claim_device(wanted: str) -> Iterator[torch.device]:
    """Yield a device, and hold a card for the block, so that jobs on one machine never share one."""
    if (kind := device_kind(wanted)) != "cuda":
        yield torch.device(kind)
        return
    asked = wanted.partition(":")[2]
    cards = [int(asked)] if asked else list(range(torch.cuda.device_count()))
    allowed_tf32 = torch.backends.cudnn.allow_tf32
    with claim_one([str(torch.cuda.get_device_properties(card).uuid) for card in cards]) as place:
        torch.backends.cudnn.allow_tf32 = False  # it makes "float32" results differ from the CPU's in the third digit
        try:
            with torch.cuda.device(cards[place]):  # or pinned memory would land on another job's card
                yield torch.device("cuda", cards[place])
        finally:
            torch.backends.cudnn.allow_tf32 = allowed_tf32


@contextmanager
def claim_one(names: list[str]) -> Iterator[int]:
    """Wait until one of the named things is free on this machine, and hold it."""
    user = os.environ.get("USER", "user")
    for waited in range(_LONGEST_WAIT):
        for position, name in enumerate(names):
            lock = FileLock(Path(tempfile.gettempdir()) / f"cbm-audit-{user}-{name}.lock")
            try:
                lock.acquire(blocking=False)
            except Timeout:
                continue
            try:
                yield position
            finally:
                lock.release()
            return
        if waited % 60 == 0:
            print("Waiting for a GPU, since other runs of cbm-audit hold them all.", flush=True)
        time.sleep(1)
    raise InputError("Other runs of cbm-audit held every GPU for 12 hours. Run this again later, or on the CPU.")


def probe_image() -> Image.Image:
    """A fixed picture for trying a model out."""
    return Image.effect_mandelbrot((96, 64), (-2, -1, 1, 1), 20).convert("RGB")


def colourful_image() -> Image.Image:
    """A fixed upright picture in random colours, for what the grey `probe_image` can't show."""
    colours = np.random.default_rng(0).integers(0, 256, (9, 7, 3), dtype=np.uint8)
    return Image.fromarray(colours).resize((97, 131), Image.Resampling.NEAREST)


def weights_digest(network: torch.nn.Module) -> str:
    content = hashlib.sha256()
    for _, tensor in sorted(network.state_dict().items()):
        if isinstance(tensor, torch.Tensor):
            content.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return content.hexdigest()[:16]


def _is_out_of_memory(error: RuntimeError) -> bool:
    """Whether the error comes from a card's or the CPU's allocator."""
    return any(words in str(error).lower() for words in ("out of memory", "can't allocate memory"))


@dataclass
class Runner:
    """Sends images through a network in batches."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    precision: str = "float32"
    batch_size: int = 32
    threads: int = 1
    thread_safe: bool = False  # whether several threads may call the network at once
    engine: str = "torch"
    rounds_weights: bool = False  # to bfloat16 and for good, so digests and text embeddings must be taken first

    @property
    def uses_openvino(self) -> bool:
        return (self.engine, self.device.type) == ("openvino", "cpu") and self.precision in ("float32", "bfloat16")

    def autocast(self) -> AbstractContextManager[Any]:
        mixed = self.precision != "float32"
        return torch.autocast(self.device.type, getattr(torch, self.precision) if mixed else None, enabled=mixed)

    def run(
        self, forward: Callable[[Any], torch.Tensor], prepare: Callable[[int], Any], chunks: Iterable[Iterable[int]]
    ) -> Iterator[np.ndarray]:
        """Yield `forward` of each chunk's `prepare`d rows. Tensors are stacked; other items come as lists."""
        # A GPU leaves the cores free to decode ahead. On the CPU that would only slow the network down.
        ahead = 0 if self.device.type == "cpu" else 1
        with ThreadPoolExecutor(self.threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            if self.thread_safe and self.device.type == "cpu":
                # One image's activations fit a core's cache, and no core waits for another.
                for rows in chunks:
                    yield np.concatenate(list(pool.map(lambda row: self._forward(forward, [prepare(row)]), rows)))
                return
            pending: deque[list[Future[Any]]] = deque()
            for rows in chunks:
                pending.append([pool.submit(prepare, row) for row in rows])
                if len(pending) > ahead:
                    yield self._forward_all(forward, pending.popleft())
            while pending:
                yield self._forward_all(forward, pending.popleft())

    def _forward_all(self, forward: Callable[[Any], torch.Tensor], futures: list[Future[Any]]) -> np.ndarray:
        items = [future.result() for future in futures]
        torch.set_num_threads(self.threads)
        outputs, done = [], 0
        while done < len(items):
            batch = items[done : done + self.batch_size]
            try:
                outputs.append(self._forward(forward, batch))
            except RuntimeError as error:
                if not _is_out_of_memory(error) or len(batch) == 1:
                    raise
                self.batch_size = len(batch) // 2
                print(f"Out of device memory; going on with batches of {self.batch_size}.", flush=True)
                continue
            done += len(batch)
        return np.concatenate(outputs)

    def _forward(self, forward: Callable[[Any], torch.Tensor], batch: list[Any]) -> np.ndarray:
        with torch.inference_mode(), self.autocast():
            result = forward(self._on_device(batch)).float().cpu().numpy()
        if not np.isfinite(result).all():
            raise InputError(f"The model gave NaN or infinity in {self.precision}. Check its weights, or use float32.")
        return result

    def _on_device(self, batch: list[Any]) -> Any:
        if not isinstance(batch[0], torch.Tensor):
            return batch
        if len({item.shape for item in batch}) > 1:
            raise InputError("The preprocessing gives images of different sizes. Make it resize and crop them.")
        stacked = torch.stack(batch)
        if self.device.type != "cuda":  # from pageable memory, a copy that doesn't block can corrupt the batch
            return stacked.to(self.device)
        return stacked.pin_memory().to(self.device, non_blocking=True)


@contextmanager
def running(
    wanted: str, precision: str, batch_size: int, threads: int, thread_safe: bool = False, engine: str = "torch"
) -> Iterator[Runner]:
    with claim_device(wanted) as device:
        print(f"Running on {device} in {precision}.", flush=True)
        yield Runner(device, precision, batch_size, threads, thread_safe, engine)
