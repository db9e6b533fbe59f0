"""Parallel maps and streamed sums, on whichever dask scheduler is active."""

import mmap
import os
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar

import dask
import dask.threaded
import numpy as np
from dask.delayed import delayed
from threadpoolctl import ThreadpoolController, threadpool_limits

from cbm_audit.core.arrays import Rows
from cbm_audit.core.errors import InputError, first_line

Item = TypeVar("Item")
Result = TypeVar("Result")

# Blocks follow from the array's width alone, so sums don't depend on its chunks or on the number of workers.
BLOCK_CELLS = 2**21
_RUNS = 16
_LARGE_FILE = 2**27  # bytes
_NESTED = ContextVar("inside a task", default=False)


@contextmanager
def workers(threads: int, scheduler: str | None = None) -> Iterator[None]:
    """Run dask work on `threads` local threads, or on the dask.distributed scheduler at that address."""
    if scheduler is None:
        with dask.config.set(scheduler="threads", num_workers=threads), threadpool_limits(threads):
            yield
        return
    from distributed import Client

    try:
        client = Client(scheduler, timeout=20)
    except OSError as error:
        raise InputError(
            f"No dask scheduler answers at {scheduler} ({first_line(error)}). Start it, or remove runtime.scheduler."
        ) from error
    with client:
        yield


class _Task:
    """Hides a call's arguments from dask, which would otherwise walk and hash them."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self.call = call

    def __call__(self) -> Any:
        # A task that waited for tasks of its own could starve the pool, so nested work runs in place.
        token = _NESTED.set(True)
        try:
            return self.call()
        finally:
            _NESTED.reset(token)


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 (it has a BLAS of its own, which must be loaded to be found)

    return ThreadpoolController()


def _forget_threads() -> None:
    """A forked child inherits dask's pools without their threads, and would wait on them for ever."""
    dask.threaded.default_pool = None
    dask.threaded.pools.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def _local_scheduler() -> Any:
    """Dask's threads, if nothing else can be active. Left to choose, dask imports distributed to ask for a client."""
    return None if "distributed" in sys.modules or dask.config.get("scheduler", None) else dask.threaded.get


def run_all(calls: Iterable[Callable[[], Result]]) -> list[Result]:
    listed = list(calls)
    if len(listed) < 2 or _NESTED.get():
        return [call() for call in listed]
    tasks = [delayed(_Task(call), name=f"task-{uuid.uuid4().hex}", pure=False)() for call in listed]
    with _thread_pools().limit(limits=1):  # small products run many times slower when BLAS threads fight dask's
        return list(dask.compute(*tasks, scheduler=_local_scheduler()))


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    return run_all(partial(function, item) for item in items)


def row_blocks(array: Rows) -> list[slice]:
    rows, width = array.shape
    step = 2 ** max(6, int(np.log2(BLOCK_CELLS / max(width, 1))))
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def _is_large_map(array: Rows) -> bool:
    """Whether it is a large file that is mapped read-only, as a .npy is."""
    return (
        isinstance(array, np.memmap) and array.mode == "r" and array.flags.c_contiguous and array.nbytes > _LARGE_FILE
    )


def _copy_and_release(part: np.ndarray) -> np.ndarray:
    """Pages of a mapped file would otherwise stay in the process's resident memory, until all of the file is."""
    block, owner = np.array(part), part.base
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        owner.madvise(mmap.MADV_DONTNEED)
    return block


def block_reader(array: Rows, rows: slice) -> Callable[[], np.ndarray]:
    """A reader of those rows, small enough to send to a worker."""
    if _is_large_map(array):
        return partial(_copy_and_release, array[rows])
    if isinstance(array, np.ndarray):
        return partial(np.asarray, array[rows])
    if hasattr(array, "toarray"):  # sparse, and dense only a block at a time
        return array[rows].toarray
    if hasattr(array, "dask"):
        return partial(array[rows].compute, scheduler="synchronous")
    return partial(array.__getitem__, rows)


def _apply(function: Callable[..., Result], read: Callable[[], np.ndarray], *beside: np.ndarray) -> Result:
    return function(read(), *beside)


def _block_calls(function: Callable[..., Any], array: Rows, beside: Iterable[np.ndarray]) -> list[Callable[[], Any]]:
    return [
        partial(_apply, function, block_reader(array, rows), *(other[rows] for other in beside))
        for rows in row_blocks(array)
    ]


def map_blocks(function: Callable[..., Result], array: Rows, *beside: np.ndarray) -> list[Result]:
    """`function(block, *matching rows of beside)` for each block of rows."""
    return run_all(_block_calls(function, array, beside))


def map_rows(function: Callable[..., np.ndarray], array: Rows, *beside: np.ndarray) -> np.ndarray:
    """The results of `map_blocks`, joined."""
    if array.shape[0] == 0:
        return function(np.empty(array.shape, dtype=np.float32), *beside)
    return np.concatenate(map_blocks(function, array, *beside))


def _add(*parts: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    return tuple(sum(terms[1:], terms[0]) for terms in zip(*parts, strict=True))


def _sum_calls(calls: list[Callable[[], tuple[np.ndarray, ...]]]) -> tuple[np.ndarray, ...]:
    total = calls[0]()
    for call in calls[1:]:
        total = _add(total, call())
    return total


def sum_rows(
    function: Callable[..., tuple[np.ndarray, ...]], array: Rows, *beside: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Like `map_rows`, but adds up the results."""
    return sum_all(_block_calls(function, array, beside))


def sum_all(calls: list[Callable[[], tuple[np.ndarray, ...]]]) -> tuple[np.ndarray, ...]:
    """Add up the calls' results: in a fixed number of runs, each in order, so that memory stays flat."""
    length = -(-len(calls) // _RUNS)
    return _add(*parallel_map(_sum_calls, [calls[start : start + length] for start in range(0, len(calls), length)]))


def take_rows(array: Rows, rows: np.ndarray) -> np.ndarray:
    """Those rows in memory, in the order given. Only the blocks that hold them are read."""
    if isinstance(array, np.ndarray) and not _is_large_map(array):
        return np.asarray(array[rows])
    if hasattr(array, "toarray"):
        return array[rows].toarray()
    wanted, order = np.unique(rows, return_inverse=True)
    calls = []
    for block in row_blocks(array):
        inside = wanted[np.searchsorted(wanted, block.start) : np.searchsorted(wanted, block.stop)]
        if len(inside):
            calls.append(partial(_apply, _pick, block_reader(array, block), inside - block.start))
    if not calls:
        return np.empty((0, array.shape[1]), dtype=np.float32)
    taken = np.concatenate(run_all(calls))
    return taken if np.array_equal(wanted, rows) else taken[order]


def _pick(block: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return block[rows]
