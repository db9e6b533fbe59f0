"""Networks within a study: what the stores record, and when they are stale."""

import numpy as np
import pytest
from support import layouts, studies

from cbm_audit.io.store import open_store
from cbm_audit.pipeline.stages import running
from cbm_audit.pipeline.stages.arguments import Runtime, StoreTarget

pytestmark = pytest.mark.xdist_group("vision")


@pytest.fixture
def study(here):
    layouts.own_images(40)

    def with_labellers(labellers, **changes):
        experiments = {"errors": {"kind": "surrogate_errors", "labellers": list(labellers)}}
        config = studies.own_study(labellers=labellers, experiments=experiments) | changes
        config["datasets"]["task"]["concept_map"] = {"round": "round", "dots": "texture=dotted"}
        return config

    return with_labellers


def stale(config):
    plan = studies.plan_of(config)
    return {f"{job.rule} {job.name}": plan.stale(job).reason for job in plan.jobs if job.revision and plan.stale(job)}


def test_auto_precision_is_recorded_and_another_machine_redoes_nothing(study, tiny, monkeypatch):
    models = {"transformers": tiny.transformers_siglip, "owlvit": tiny.owlvit}
    config = study(
        {
            f"{kind}_{precision}": {"kind": kind, "model": model, "precision": precision, "images": 8}
            for kind, model in models.items()
            for precision in ("auto", "float32")
        }
    )
    monkeypatch.setattr(running, "fastest_precision", lambda device: "bfloat16")
    root = studies.run_here(config, until="label")
    for kind in models:
        auto, exact = (open_store(root / f"scores/{kind}_{precision}.zarr") for precision in ("auto", "float32"))
        assert (auto.details["precision"], "precision" in exact.details) == ("bfloat16", False)
        assert 0 < np.abs(auto.read() - exact.read()).max() < 0.03
    monkeypatch.setattr(running, "fastest_precision", lambda device: "float32")
    assert not [job for job in stale(config) if "_auto" in job]


def test_shards_on_different_machines_use_one_precision(tmp_path, monkeypatch):
    found = []
    for shard, fastest in enumerate(("bfloat16", "float32")):
        monkeypatch.setattr(running, "fastest_precision", lambda device, fastest=fastest: fastest)
        store = StoreTarget(tmp_path / "a.zarr", "abc", {}, (shard, 2))
        found.append(running.Arithmetic.of(store, "auto", Runtime()).precision)
    assert found == ["bfloat16", "bfloat16"]
