"""What has been released keeps working. Add to these lists and fixtures; never change or remove an entry."""

import inspect
from pathlib import Path

import numpy as np
import pytest
import typer.main
from support import studies

import cbm_audit
from cbm_audit.cli import app
from cbm_audit.models.model_file import FORMAT_VERSION as MODEL_VERSION
from cbm_audit.storage.store import FORMAT_VERSION as STORE_VERSION
from cbm_audit.storage.store import open_store
from cbm_audit.study.contents import Contents
from cbm_audit.study.records import Manifest

FIXTURES = Path(__file__).parent / "fixtures"
SIGNATURES = {
    "audit": "activations, *, surrogate=None, truth=None, auxiliary=None, auxiliary_labels=None, classes=None, "
    "class_concepts=None, model=None, thresholds=None, split=None, seed=0, rules=None",
    "surrogate_errors": "activations, surrogate, truth, *, seed=0",
    "domain_divergence": "source, target, *, seed=0",
    "fit_head": "scores, classes, *, lam=0.0007, l1_ratio=0.99, nec=None",
    "load_model": "path",
    "repair": "activations, surrogate, truth, *, classes=None, split=None, seed=0",
    "repair_shift": "model, auxiliary, target, *, auxiliary_labels=None, truth=None, seed=0",
    "label_sheet": "activations, concepts, directory, *, budget, images=None, model=None, seed=0",
    "example_data": "seed=0",
    "Review": "directory, *, scores=None, activations=None, model=None, split=None, classes=None, seed=0, top=None, "
    "images=None",
    "compare": "reports",
    "name_units": "scores=None, *, truth=None, surrogate=None, split=None, groups=None, classes=None, images=None, "
    "seed=0, activations=None, model=None, rules=None, **reading",
    "audit_images": "images, model, *, backbone=None, concepts=None, regions=None, region_of=None, cache=None, "
    "preprocess=None, layer='output', pooling=None, max_images=300, point_radius=0.16, maps=6, device='auto', "
    "batch_size=16, activations=None, thresholds=None, seed=0, rules=None, measures=(), **tables",
    "extract": "images, backbone, *, layer='output', out=None, pooling=None, preprocess=None, model=None, "
    "device='auto', batch_size=16",
    "repair_parts": "images, backbone, *, truth, regions, region_of=None, model=None, classes=None, split=None, "
    "groups=None, part_layer=None, cache=None, preprocess=None, layer='output', pooling=None, device='auto', "
    "batch_size=16, seed=0, **reading",
    "fit_model": "activations, labels, *, method, classes=None, split=None, seed=0",
    "build": "features, *, truth, classes=None, split=None, groups=None, surrogate=None, regions=None, backbones=None, "
    "keep='faithful', seed=0, **reading",
}
ADDED_KEYWORDS = {
    "audit": ", scores=None, predictions=None, groups=None, auxiliary_groups=None, measures=(), images=None, **reading",
    **dict.fromkeys(["surrogate_errors", "domain_divergence"], ", groups=None"),
    "label_sheet": ", split=None, surrogate=None, scores=None, truth=None, groups=None, **reading",
    "fit_model": ", groups=None, **settings",
    "Review": ", groups=None, **reading",
    "repair": ", groups=None, model=None, scores=None, concepts=(), balance_within=None, only_thresholds=False, "
    "all_labels=False, **reading",
    "repair_shift": ", groups=None, auxiliary_groups=None, split=None, **reading",
}
_INPUTS = (
    "activations out surrogate truth auxiliary auxiliary-labels classes class-concepts model split thresholds seed"
)
FLAGS = {
    "check": f"{_INPUTS} rule fail-on-unfaithful scores predictions groups auxiliary-groups measure "
    "images id-column ignore class-column split-code label-code list-separator long-columns rater",
    "repair": f"{_INPUTS} groups auxiliary-groups scores concept balance-within only-thresholds all-labels",
    "review": "images out scores activations model split classes top port seed groups rater part part-images",
    "fit": "activations labels method out classes split seed groups set",
    "compare": "out truth model scores surrogate activations classes split groups seed predictions",
    "explain": "activations model id out images truth classes split groups seed audit rater",
    "demo": "out seed",
    "name": "out scores truth rater surrogate activations model split groups classes images seed",
    "sheet": "activations out budget surrogate model concepts images seed split scores truth groups",
    **dict.fromkeys(["init", "run", "status", "verify"], ""),
}
RULES = """all download unpack render_elements import_cifar index_images read_truth list_concepts import_labels
train_convnet check_backbone extract extract_shard embed_text check_labeller embed_images embed_images_shard label
label_shard fit_reference fit measure_faithfulness measure_shift measure_random_baseline measure_surrogate_errors
measure_leakage audit repair label_sheet collect_tables draw_figures write_report"""


def by_position(parameters):
    return [name for name, parameter in parameters.items() if parameter.kind == parameter.POSITIONAL_OR_KEYWORD]


def test_public_names_and_signatures():
    assert set(cbm_audit.__all__) == {*SIGNATURES, "AuditReport", "InputError"}
    for name, released in SIGNATURES.items():
        promised = inspect.signature(eval(f"lambda {released}{ADDED_KEYWORDS.get(name, '')}: None")).parameters
        found = inspect.signature(getattr(cbm_audit, name)).parameters
        assert by_position(found) == by_position(promised)
        for key, old in promised.items():
            assert found[key].kind == old.kind and old.default in (old.empty, found[key].default)
        assert all(new.default is not new.empty for key, new in found.items() if key not in promised)


def test_audit_takes_each_reading_keyword_and_no_other():
    data = {name: cbm_audit.example_data()[name][:60] for name in ("surrogate", "truth")}
    released = dict.fromkeys(["id_column", "class_column", "split_codes", "label_codes", "list_separator"])
    released |= {"long_columns": None, "ignore": ["sky"]}
    report = cbm_audit.audit(scores=data["surrogate"], truth=data["truth"], **released)
    assert list(report.concepts["concept"]) == list(data["truth"].columns.drop("sky"))
    with pytest.raises(cbm_audit.InputError, match="id_colum"):
        cbm_audit.audit(scores=data["surrogate"], id_colum="name")


def test_commands_and_flags():
    commands = typer.main.get_command(app).commands
    for name, flags in FLAGS.items():
        assert {f"--{flag}" for flag in flags.split()} <= {option for p in commands[name].params for option in p.opts}
    reading = "--id-column --ignore --class-column --split-code --label-code --list-separator --long-columns"
    for name in ("check", "sheet", "review", "repair", "repair-parts", "fit", "compare", "explain", "name"):
        assert set(reading.split()) <= {option for p in commands[name].params for option in p.opts}


@pytest.mark.parametrize("version", range(1, STORE_VERSION + 1))
def test_a_store_of_each_format_version_opens(version):
    store = open_store(FIXTURES / f"store_v{version}.zarr")
    store.verify()
    np.testing.assert_array_equal(store.read(), np.arange(15).reshape(5, 3) / 4)
    assert (store.ids, store.details) == (["a", "b", "c", "ü", "=5"], {"space": "fixture"})
    assert Manifest.read(FIXTURES / f"manifest_v{version}.json").fault(FIXTURES, Contents()) is None


@pytest.mark.parametrize("version", range(1, MODEL_VERSION + 1))
def test_a_model_of_each_format_version_opens(version):
    model = cbm_audit.load_model(FIXTURES / f"model_v{version}.safetensors")
    assert (model.concept_names, model.evaluation["outcome"].tolist()) == (["fur", "Flügel"], ["gain", "loss"])
    assert model.concept_scores(FIXTURES / "store_v1.zarr")[1].tolist() == [1.75, 0.25]
    assert model.logits(FIXTURES / "store_v1.zarr")[1].tolist() == [4.75, 2.25]


def test_rule_names(here):
    assert set(RULES.split()) <= {rule.name for rule in studies.plan_of(studies.packaged("smoke")).workflow.rules}
