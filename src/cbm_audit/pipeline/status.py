"""What a study has cached, what is stale and why. It changes nothing."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cbm_audit.io.store_writer import WORK
from cbm_audit.pipeline.graph import Graph, Node
from cbm_audit.pipeline.job import Manifest, manifests_of


@dataclass(frozen=True)
class Entry:
    output: str
    state: str  # cached, stale, missing, or set aside
    size: int
    reason: str = ""


def _size(path: Path) -> int:
    if path.is_file():
        return path.stat().st_size
    return sum(Path(parent, name).stat().st_size for parent, _, names in os.walk(path) for name in names)


def _changes(old: Any, new: Any, place: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from _changes(old.get(key), new.get(key), f"{place}.{key}".lstrip("."))
    elif old != new:
        yield "its image files changed" if place == "files" else f"{place} changed from {old!r:.40} to {new!r:.40}"


def _entry(node: Node, root: Path, pending: set[Node]) -> Entry:
    job = node.job
    name, size = job.output.relative_to(root).as_posix(), _size(job.output)
    waiting = [other.job.output.relative_to(root).as_posix() for other in node.inputs if other in pending]
    if current := Manifest.read(job.manifest):
        fault = current.fault(job.output.parent, contents=False)
        if not fault and not waiting:
            return Entry(name, "cached", size)
        return Entry(name, "stale" if job.output.exists() else "missing", size, fault or f"waits for {waiting[0]}")
    if not job.output.exists():
        return Entry(name, "missing", size)
    earlier = next(iter(manifests_of(job).values()), None)
    if earlier is None:
        return Entry(name, "stale", size, "it has no manifest; the next run checks it and keeps what is sound")
    reasons = list(_changes(earlier.settings, job.settings))[:3] or [f"waits for {other}" for other in waiting[:1]]
    return Entry(name, "stale", size, "; ".join(reasons) or "a file that it reads, or the code of its stage, changed")


def status(graph: Graph) -> list[Entry]:
    entries: list[Entry] = []
    pending: set[Node] = set()
    for node in graph.nodes.values():  # inputs come first
        if "shard" not in node.job.context:
            entries.append(_entry(node, graph.root, pending))
            pending |= set() if entries[-1].state == "cached" else {node}
    reason = "unfinished, or made with earlier settings; reused if needed, safe to delete"
    aside = sorted(path for path in graph.root.glob(f"*/{WORK}/*") if path.is_dir())
    entries += [Entry(path.relative_to(graph.root).as_posix(), "set aside", _size(path), reason) for path in aside]
    planned = {node.job.output for node in graph.nodes.values()}
    unused = sorted(set(graph.root.glob("*/*.zarr")) - planned)
    return entries + [
        Entry(path.relative_to(graph.root).as_posix(), "unused", _size(path), "not in this config") for path in unused
    ]
