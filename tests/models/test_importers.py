import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from support import peers
from support.damage import flip_a_bit
from support.studies import ROOT

from cbm_audit import InputError, audit, load_model

PEER_MODELS = ROOT.parent / "shared" / "data" / "peer-models"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("peers")
    return folder, peers.write_all(folder)


@pytest.mark.parametrize("name", ["bank.pkl", "pcbm.ckpt", "pcbm_hybrid.ckpt", "lfcbm", "vlgcbm", "vlgcbm_hidden"])
def test_each_format_gives_torchs_numbers_before_and_after_saving(written, name, tmp_path):
    folder, expected = written
    load_model(folder / name).save(tmp_path / "copy")
    for model in (load_model(folder / name), load_model(tmp_path / "copy")):
        assert model.concept_names == (["0", "1", "2"] if name == "bank.pkl" else peers.NAMES)
        np.testing.assert_allclose(model.concept_scores(peers.ACTIVATIONS), expected[name][0], atol=1e-5)
        if expected[name][1] is None:
            with pytest.raises(InputError, match="has no head"):
                model.logits(peers.ACTIVATIONS)
        else:
            np.testing.assert_allclose(model.logits(peers.ACTIVATIONS), expected[name][1], atol=1e-5)


@pytest.mark.skipif(not PEER_MODELS.exists(), reason="the models saved by the other tools' own code aren't here")
@pytest.mark.parametrize(
    "name", ["pcbm_bank_0.1_100.pkl", "pcbm.ckpt", "pcbm_hybrid.ckpt", "lfcbm", "vlgcbm", "vlgcbm_hidden"]
)
def test_models_saved_by_the_tools_themselves(name):
    expected = np.load(PEER_MODELS / "expected.npz")
    model = load_model(PEER_MODELS / name)
    key = name.removesuffix(".ckpt")
    scores = expected["pcbm_scores" if name.startswith("pcbm") else f"{key}_scores"]
    np.testing.assert_allclose(model.concept_scores(expected["activations"]), scores, rtol=1e-5, atol=1e-4)
    if "bank" not in name:
        np.testing.assert_allclose(
            model.logits(expected["activations"]), expected[f"{key}_logits"], rtol=1e-5, atol=1e-4
        )


def test_a_checkpoint_from_a_fork_that_moved_the_class(written, tmp_path):
    folder, expected = written
    with zipfile.ZipFile(folder / "pcbm.ckpt") as source, zipfile.ZipFile(tmp_path / "fork.ckpt", "w") as fork:
        for name in source.namelist():
            fork.writestr(name, source.read(name).replace(b"cmodels.pcbm_utils\n", b"clab.nets.cbm\n"))
    assert b"lab.nets.cbm" in (tmp_path / "fork.ckpt").read_bytes()
    scores = load_model(tmp_path / "fork.ckpt").concept_scores(peers.ACTIVATIONS)
    np.testing.assert_allclose(scores, expected["pcbm.ckpt"][0], atol=1e-5)


@pytest.mark.slow
def test_the_library_imports_neither_torch_nor_the_workflow(written):
    program = f"""
import sys, cbm_audit
cbm_audit.load_model({str(written[0] / "pcbm_hybrid.ckpt")!r})
[getattr(cbm_audit, name) for name in cbm_audit.__all__]
print({{"torch", "snakemake", "pyarrow.parquet", "h5py"}} & set(sys.modules))
"""
    assert (
        subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "set()\n"
    )


def test_vlg_presence_is_where_its_sigmoid_passes_a_half(written):
    model, state = load_model(written[0] / "vlgcbm"), torch.load(written[0] / "vlgcbm/cbl.pt")
    logits = peers.ACTIVATIONS @ state["model.0.weight"].numpy().T + state["model.0.bias"].numpy()
    np.testing.assert_array_equal(model.concept_scores(peers.ACTIVATIONS) > model.thresholds, logits > 0)


def test_a_hidden_layer_has_no_cosine_but_the_other_checks_run(written):
    values = np.random.default_rng(0).normal(size=(80, 5))
    report = audit(values, model=written[0] / "vlgcbm_hidden", truth=values[:, :3] > 0)
    assert report.concepts["cosine"].isna().all()
    assert report.concepts["auroc"].notna().all()
    assert "hidden layer" in report.skipped["direction_alignment"]


def test_plain_arrays(tmp_path):
    np.savez(tmp_path / "m.npz", weights=np.eye(2), bias=[1, 2], names=["a", "b"], head_weights=[[1, 1]])
    assert load_model(tmp_path / "m.npz").logits([[10, 20]]).tolist() == [[33]]
    np.savez(tmp_path / "m.npz", weights=np.eye(2), bais=[1, 2])
    with pytest.raises(InputError, match="Did you mean 'bias'"):
        load_model(tmp_path / "m.npz")
    np.savez(tmp_path / "m.npz", weights=np.eye(2), names=["a"])
    with pytest.raises(InputError, match="m.npz: its weights.*1 concept names"):
        load_model(tmp_path / "m.npz")


def test_a_damaged_saved_model_is_refused(tmp_path):
    np.save(tmp_path / "w.npy", np.ones((20, 20)))
    load_model(tmp_path / "w.npy").save(tmp_path)
    flip_a_bit(tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="checksum"):
        load_model(tmp_path)


def test_activations_of_another_width_are_refused(written):
    with pytest.raises(InputError, match="reads 5 features, but activations has 4"):
        load_model(written[0] / "lfcbm").concept_scores(np.ones((2, 4)))


def test_one_file_of_a_model_folder_is_refused(written):
    with pytest.raises(InputError, match="Give its folder"):
        load_model(next(written[0].glob("*/W_c.pt")))


@pytest.mark.parametrize("name", ["lfcbm", "vlgcbm"])
def test_a_folders_sparse_heads_open_and_its_backbone_is_named(written, name, tmp_path):
    folder = shutil.copytree(written[0] / name, tmp_path / name)
    (folder / "args.txt").write_text('{"backbone": "resnet50", "feature_layer": "layer4"}')
    torch.save(torch.eye(2, 3), folder / "W_g@NEC=1.pt")
    with pytest.raises(InputError, match="b_g@NEC=1.pt, isn't beside it"):
        load_model(folder / "W_g@NEC=1.pt")
    torch.save(torch.ones(2), folder / "b_g@NEC=1.pt")
    model = load_model(folder / "W_g@NEC=1.pt")
    np.testing.assert_allclose(model.logits(peers.ACTIVATIONS), written[1][name][0][:, :2] + 1, atol=1e-5)
    with pytest.raises(InputError, match="trained on: resnet50 at layer4"):
        model.concept_scores(np.zeros((2, 9)))
    others = np.random.default_rng(0).normal(50, 20, (40, 5))
    assert any("trained on resnet50 at layer4" in text for text in audit(activations=others, model=model).warnings)
