"""Networks within a study: what the stores record, and when they are stale."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from PIL import Image
from support import layouts, studies

from cbm_audit import load_model
from cbm_audit.core import prompting
from cbm_audit.storage.store import open_store
from cbm_audit.study.execute import execute
from cbm_audit.study.stages import running
from cbm_audit.study.stages.arguments import Runtime, StoreTarget
from cbm_audit.vision.labellers.grounding_dino import GroundingDinoSettings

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
    models = {"transformers": tiny.transformers_siglip, "owlvit": tiny.owlvit, "open_clip": tiny.clip_vit}
    models |= {"grounding_dino": tiny.grounding_dino, "vqa": tiny.smolvlm}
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


def test_status_says_what_an_earlier_release_got_wrong(study, tiny, monkeypatch):
    config = study({"dino": {"kind": "grounding_dino", "model": tiny.grounding_dino, "images": 4}})
    with monkeypatch.context() as earlier:
        earlier.setattr(GroundingDinoSettings, "corrections", lambda self: [])
        root = studies.run_here(config, until="label")
    assert "an earlier release scored a concept by its best token" in stale(config)["label dino"]
    assert open_store(root / "scores/dino.zarr").read().shape == (4, 2)


def test_a_forced_extraction_notices_that_a_custom_backbones_imported_code_has_changed(study, monkeypatch, capsys):
    for file in Path("images").rglob("*.png"):
        Image.open(file).resize((160, 160)).save(file)
    monkeypatch.setitem(sys.modules, "levels", levels := SimpleNamespace(of_large=1.0))
    Path("imports_levels.py").write_text(
        "import levels, numpy, torch\n"
        "level = lambda image: levels.of_large if image.height > 150 else 1\n"
        "prepare = lambda image: torch.tensor(numpy.array(image.resize((2, 2))) / 255 * level(image))\n"
        "build = lambda: (torch.nn.Flatten(), prepare)\n"
    )
    backbones = {"net": {"kind": "custom", "factory": "imports_levels:build"}}
    config = study({"noise": {"kind": "flips", "rate": 0.2}}, backbones=backbones)
    store = studies.run_here(config, until="extract") / "activations/net.task.zarr"
    before = open_store(store).read()
    job = next(job for job in studies.plan_of(config).jobs if job.rule == "extract")
    capsys.readouterr()
    execute(job)
    assert "chunks to compute" not in capsys.readouterr().out
    levels.of_large = 0.97
    execute(job)
    np.testing.assert_allclose(open_store(store).read(), 0.97 * before, atol=1e-6)


def test_only_stores_whose_prompts_the_rule_changes_are_stale(study, tiny, monkeypatch):
    labeller = {"kind": "owlvit", "model": tiny.owlvit, "images": 4, "concepts": "odd"}
    labellers = {"raw": labeller, "worded": labeller | {"prompts": {"has_dots": "dots"}}}
    config = study(labellers, concepts={"odd": {"names": ["has_dots", "round"]}})
    with monkeypatch.context() as earlier:
        earlier.setattr(prompting, "in_words", str)
        root = studies.run_here(config, until="label")
    reasons = stale(config)
    assert ("now reworded" in reasons["label raw"], "label worded" in reasons) == (True, False)
    assert "label raw" not in stale(config | {"labellers": labellers | {"raw": labeller | {"reword": False}}})
    raw, worded = (open_store(root / f"scores/{name}.zarr").read() for name in labellers)
    assert not np.array_equal(raw, worded)
    reworded = open_store(studies.run_here(config, until="label") / "scores/raw.zarr")
    assert reworded.details["reworded"] == {"has_dots": "dots"}
    np.testing.assert_array_equal(reworded.read(), worded)


def test_one_pass_serves_a_model_that_is_backbone_and_labeller(study, tiny):
    model = {"kind": "transformers", "model": tiny.transformers_siglip}
    found = []
    for name, layer in (("once", "output"), ("twice", "vision_model.encoder")):
        config = study({"text": model | {"images": 9}}, study=name, backbones={"net": model | {"layer": layer}})
        root = studies.run_here(config, until="label")
        assert (root / "embeddings/text.zarr").exists() == (name == "twice")
        found.append(open_store(root / "scores/text.zarr"))
    assert (found[0].ids, len(found[0].ids)) == (found[1].ids, 9)
    np.testing.assert_allclose(found[0].read(), found[1].read(), atol=1e-5)


def test_one_pass_serves_two_layers_and_a_labeller(study, tiny):
    model = {"kind": "open_clip", "model": tiny.clip_vit}
    backbones = {"inner": model | {"layer": "transformer"}, "embedding": model}
    experiments = {name: {"kind": "surrogate_errors", "backbone": name, "labellers": ["text"]} for name in backbones}
    roots = []
    for name, more in (("apart", {}), ("together", {"both": model | {"layer": "transformer+output"}})):
        config = study({"text": model}, study=name, backbones=backbones | more, experiments=experiments)
        passes = [job.name for job in studies.plan_of(config).jobs if job.rule in ("extract", "embed_images")]
        assert sorted(passes) == (["both.task"] if more else ["embedding.task", "inner.task"])
        roots.append(studies.run_here(config, until="collect_tables"))
    for store in ("activations/inner.task.zarr", "activations/embedding.task.zarr", "scores/text.zarr"):
        apart, together = (open_store(root / store) for root in roots)
        np.testing.assert_allclose(together.read(), apart.read(), atol=1e-5)
        assert (together.ids, together.details) == (apart.ids, apart.details)


def test_labellers_of_one_model_and_sample_share_an_image_pass(study, tiny):
    model = {"kind": "transformers", "model": tiny.transformers_siglip, "images": 9}
    worded = model | {"template": "so {concept}"}
    root = studies.run_here(study({"first": model, "shares": worded, "own": worded | {"images": 40}}), until="label")
    assert sorted(store.stem for store in root.glob("embeddings/*.zarr")) == ["first", "own"]
    shares, own = (open_store(root / f"scores/{name}.zarr") for name in ("shares", "own"))
    np.testing.assert_allclose(shares.read(), own.read()[[own.ids.index(name) for name in shares.ids]], atol=1e-5)


def test_the_templates_siglip_lines_and_a_text_pcbm_fit_concepts_without_labels(study, tiny):
    text = (studies.ROOT / "workflow/configs/template.yaml").read_text()
    config = yaml.safe_load(re.sub(r"(?m)^( *)# (concepts:| +mine: \{names|siglip:|lfcbm_siglip:)", r"\1\2", text))
    model = {"kind": "transformers", "model": tiny.transformers_siglip}
    config["labellers"]["siglip"] |= model
    config |= {"seeds": [0], "backbones": {"net": model | {"precision": "auto"}}, "head": {"lam": 0.05}}
    config["models"]["text"] = {"method": "pcbm_text", "concepts": "mine"}
    config["experiments"] = {"audit": {"kind": "audit", "models": ["lfcbm_siglip", "text"]}}
    root = studies.run_here(config, until="fit")
    for name in ("lfcbm_siglip", "text"):
        assert load_model(root / f"models/net.{name}/seed0.safetensors").concept_names == ["stripes", "fur", "wheels"]
