"""Files and objects as other libraries make them."""

import json
import multiprocessing
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow
import pytest
import timm
import torch
from PIL import Image
from pyarrow import parquet

from cbm_audit import InputError, audit, extract, load_model
from cbm_audit.core.parallel import parallel_map
from cbm_audit.evidence import sampling
from cbm_audit.evidence.load import load
from cbm_audit.evidence.sources import Sources
from cbm_audit.inputs.readers import as_labels
from cbm_audit.locality.readers import as_reader
from cbm_audit.vision.backbones import open_clip as clip_backbones
from cbm_audit.vision.encoders import Network

NAMES = ["round", "glazed", "cracked"]


@pytest.fixture
def pots():
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(rng.integers(0, 2, (120, 3)), [f"pot{row}.jpg" for row in range(120)], NAMES)
    return truth, 4 * truth + rng.normal(size=truth.shape)


def verdicts(**inputs):
    return audit(**inputs).concepts.set_index("concept")["verdict"][NAMES].tolist()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["striped", "plain"], {"striped": [1, 0, 0]}),
        (["plain", "striped"], {"striped": [0, 1, 1]}),
        (["stripes", "no_stripes"], {"striped": [1, 0, 0]}),
        (["yes", "no"], {"striped": [1, 0, 0]}),
        (["wide", "narrow"], {"striped=narrow": [0, 1, 1], "striped=wide": [1, 0, 0]}),
    ],
)
def test_a_class_labels_code_is_only_a_position(tmp_path, names, expected):
    about = {"info": {"features": {"striped": {"names": names, "_type": "ClassLabel"}}}}
    table = pyarrow.table({"id": list("abc"), "striped": [0, 1, 1]}, metadata={"huggingface": json.dumps(about)})
    parquet.write_table(table, tmp_path / "labels.parquet")
    labels = as_labels(tmp_path / "labels.parquet", "truth", binary=True)
    assert dict(zip(labels.names, labels.values.T.tolist(), strict=True)) == expected


def test_tensors_keep_their_names_and_a_list_of_outputs_is_their_columns(pots):
    truth, scores = pots
    tensor = torch.tensor(scores.to_numpy())
    named = SimpleNamespace(detach=tensor.detach, annotations=SimpleNamespace(labels=NAMES))
    assert verdicts(scores=named, truth=truth[sorted(NAMES)].reset_index(drop=True)) == ["faithful"] * 3
    assert verdicts(scores=list(tensor.split(1, dim=1)), truth=truth.reset_index(drop=True)) == ["faithful"] * 3


def test_a_vocabulary_may_hold_the_words_id_and_label(pots, tmp_path):
    truth, scores = pots
    sparse = dict.fromkeys(["id", "image", "label", "class"], np.where(np.arange(120) % 9, 0, np.arange(120) / 200))
    scores.assign(**sparse).to_csv(tmp_path / "scores.csv")
    table = audit(scores=tmp_path / "scores.csv", truth=truth).concepts
    assert table["concept"].tolist() == [*NAMES, *sparse]
    assert table["verdict"][:3].tolist() == ["faithful"] * 3


def test_label_studios_annotators_are_raters_under_any_upload_prefix(pots, tmp_path):
    truth, scores = pots

    def annotation(user, value):
        result = [{"from_name": "round", "value": {"choices": ["yes" if value else "no"]}}]
        return {"id": 1, "completed_by": user, "result": result}

    tasks = [
        {
            "data": {"image": f"https://example.org/media/upload/7/0a1b2c3d-{name}"},
            "annotations": [annotation(1, value), annotation({"id": 2}, value), annotation(3, 0)],
        }
        for name, value in truth["round"].items()
    ]
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    found = load(Sources(scores=scores, truth=tmp_path / "export.json")).truth
    assert sorted(found.raters) == ["1", "2", "3"]
    np.testing.assert_array_equal(found.table[:, 0], truth["round"])


def test_a_pool_of_raters_takes_a_table_for_each_vote_and_not_for_each_rater(pots):
    truth, scores = pots
    votes = pd.concat([truth, truth, 1 - truth]).rename_axis("id").reset_index()
    found = load(Sources(scores=scores, truth=votes.assign(rater=[f"w{row % 59}" for row in range(360)]))).truth
    assert len(found.raters) == 3
    np.testing.assert_array_equal(found.table, truth)
    np.testing.assert_array_equal(np.sum(list(found.raters.values()), axis=0), 1 + truth)


def test_another_autoencoder_is_named_as_one(tmp_path):
    torch.save({"W_enc": torch.ones(3, 4), "b_enc": torch.ones(4), "W_dec": torch.ones(4, 3)}, tmp_path / "sae.pt")
    with pytest.raises(InputError, match="sparse autoencoder .* --scores"):
        load_model(tmp_path / "sae.pt")


def test_dncbms_names_are_found_under_their_published_name(tmp_path):
    state = {"encoder._weight": torch.eye(2), "encoder._bias": torch.zeros(2), "tied_bias": torch.zeros(2)}
    torch.save(state, tmp_path / "sae.pt")
    (tmp_path / "clip_RN50_concept_name.csv").write_text("0,fur\n1,sky\n")
    assert load_model(tmp_path).concept_names == ["fur", "sky"]


def test_a_concepts_vectors_against_several_random_sets_are_averaged(tmp_path):
    for number, vector in enumerate(([3.0, 0], [0, 1.0])):
        content = {"concepts": ["dots", f"random_{number}"], "bottleneck": "a", "cavs": np.array([vector, vector])}
        (tmp_path / f"{number}.pkl").write_bytes(pickle.dumps(content))
    with pytest.warns(UserWarning, match="2 vectors of 1 concepts"):
        np.testing.assert_allclose(load_model(tmp_path).directions, [[0.5, 0.5]])


def test_tcavs_pickles_from_python_2_are_read(tmp_path):
    data = repr(np.array([[1.5, -2], [-1.5, 2]]).tobytes())[1:]
    array = (
        "cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\ntR(I1\n(I2\nI2\ntcnumpy\ndtype\n"
        f"(S'f8'\nI0\nI1\ntR(I3\nS'<'\nNNNI-1\nI-1\nI0\ntbI00\nS{data}\ntb"
    )
    settings = (
        "ccopy_reg\n_reconstructor\n(ctensorflow.contrib.training.python.training.hparam\nHParams\n"
        "c__builtin__\nobject\nNtR(dS'alpha'\nF0.1\nsb"
    )
    text = "(dS'concepts'\n(lS'dots'\naS'random_0'\nasS'bottleneck'\nS'mixed4c'\n"
    text += f"sS'hparams'\n{settings}sS'cavs'\n{array}s."
    (tmp_path / "cav.pkl").write_text(text)
    assert load_model(tmp_path / "cav.pkl").directions.tolist() == [[1.5, -2]]


def test_a_vlg_cbm_on_clips_penultimate_features_refuses_layer4(tmp_path):
    torch.save({"model.0.weight": torch.eye(2), "model.0.bias": torch.zeros(2)}, tmp_path / "cbl.pt")
    for name in ("mean", "std"):
        torch.save(torch.ones(2), tmp_path / f"train_concept_features_{name}.pt")
    (tmp_path / "concepts.txt").write_text("fur\nsky\n")
    (tmp_path / "args.txt").write_text(json.dumps({"backbone": "clip_RN50", "use_clip_penultimate": True}))
    model, signed = load_model(tmp_path), np.random.default_rng(0).normal(size=(20, 2))
    np.testing.assert_allclose(model.concept_scores(signed), signed - 1, atol=1e-6)
    with pytest.raises(InputError, match="--layer penultimate"):
        model.concept_scores(np.abs(signed))


@pytest.mark.xdist_group("vision")
def test_the_penultimate_features_project_to_clips_embedding(monkeypatch):
    from open_clip.modified_resnet import ModifiedResNet

    tower, image = ModifiedResNet([1, 1, 1, 1], 8, 2, image_size=32, width=4).eval(), Image.new("RGB", (32, 32), "red")
    batch, projection = torch.rand(1, 3, 32, 32), tower.attnpool.c_proj
    embedding = tower(batch).detach()
    monkeypatch.setattr(clip_backbones, "load_open_clip", lambda *given: Network(tower, lambda image: batch[0], tower))
    reader = as_reader("open_clip:RN50/openai", "backbone", layer="penultimate")
    features = next(reader.read(lambda row: image, [slice(0, 1)]))
    assert features.shape == (1, 128)
    np.testing.assert_allclose(projection(torch.tensor(features)).detach(), embedding, atol=1e-5)


@pytest.mark.xdist_group("vision")
def test_a_pooling_that_the_output_would_ignore_is_refused(tmp_path):
    Image.effect_mandelbrot((16, 16), (-2, -1, 1, 1), 20).save(tmp_path / "a.png")
    vit = timm.models.VisionTransformer(img_size=16, patch_size=4, embed_dim=8, depth=1, num_heads=1, num_classes=0)
    network = vit, lambda image: torch.tensor(np.array(image.resize((16, 16))).T / 255, dtype=torch.float32)
    token = extract(tmp_path, network, pooling="cls").values
    np.testing.assert_allclose(token, extract(tmp_path, network).values)
    with pytest.raises(InputError, match="pooled already, and not by 'mean'.* layer 'norm'"):
        extract(tmp_path, network, pooling="mean")
    assert not np.allclose(extract(tmp_path, network, layer="norm", pooling="mean").values, token)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_can_work_in_parallel_after_its_parent_has():
    parallel_map(abs, range(8))
    child = multiprocessing.get_context("fork").Process(target=parallel_map, args=(abs, range(8)), daemon=True)
    child.start()
    child.join(20)
    assert child.exitcode == 0


def test_what_cant_fit_in_memory_is_refused_before_it_starts(pots, monkeypatch):
    monkeypatch.setattr(sampling, "HELD_CELLS", 100)
    monkeypatch.setattr(sampling, "_memory", lambda: 10_000)
    with pytest.raises(InputError, match="120 rows of 3 concepts would have to be in memory"):
        audit(scores=pots[1], truth=pots[0])
