"""DN-CBM's autoencoder, in the form that its training script saves."""

import numpy as np
import pandas as pd
import pytest
import torch

from cbm_audit import InputError, audit, load_model, repair
from cbm_audit.naming.run import name_units

NAMES = ["stripes", "null", "stripes", "dots"]
WEIGHTS, BIAS, TIED = np.eye(4, 6), np.full(4, -0.5), np.arange(6.0)


@pytest.fixture
def folder(tmp_path):
    state = {"tied_bias": TIED, "encoder._weight": WEIGHTS, "encoder._bias": BIAS, "decoder._weight": WEIGHTS.T}
    state |= {"pre_encoder_bias._bias_reference": TIED, "post_decoder_bias._bias_reference": TIED}
    (tmp_path / "sae_checkpoints").mkdir()
    tensors = {key: torch.tensor(values, dtype=torch.float32)[None] for key, values in state.items()}
    torch.save(tensors, tmp_path / "sae_checkpoints/sparse_autoencoder_final.pt")
    (tmp_path / "concept_names.csv").write_text("".join(f"{unit},{name}\n" for unit, name in enumerate(NAMES)))
    return tmp_path


@pytest.fixture
def data():
    """The first unit follows stripes, and the third, which has that name too, follows dots."""
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(rng.random((400, 2)) < 0.3, columns=["stripes", "dots"]).astype(int)
    activations = TIED + 0.3 * rng.normal(size=(400, 6))
    activations[:, [0, 2]] += 3 * truth.to_numpy()
    return activations, truth


def test_its_codes_subtract_the_tied_bias_and_end_in_a_relu_also_once_saved(folder, data):
    activations, _ = data
    expected = torch.relu(torch.tensor((activations - TIED) @ WEIGHTS.T + BIAS)).numpy()
    load_model(folder).save(folder / "saved.safetensors")
    for path in (folder, folder / "sae_checkpoints/sparse_autoencoder_final.pt", folder / "saved.safetensors"):
        model = load_model(path)
        assert model.concept_names == NAMES
        np.testing.assert_allclose(model.concept_scores(activations), expected, atol=1e-5)


def test_its_published_names_are_audited_and_its_units_renamed(folder, data):
    activations, truth = data
    verdicts = audit(activations, model=folder, truth=truth).concepts["verdict"].tolist()
    assert verdicts == ["faithful", "not measurable", "unfaithful", "unfaithful"]
    units = name_units(activations=activations, model=folder, truth=truth).concepts
    assert units["concept"].tolist() == ["stripes", "", "dots", ""]
    assert (units["unit"].tolist(), units["given_name"].tolist()) == ([0, 1, 2, 3], NAMES)


def test_new_thresholds_move_its_scores_after_the_relu(folder, data):
    activations, truth = data
    before = load_model(folder).concept_scores(activations)
    moves = repair(activations, model=folder, truth=truth, only_thresholds=True).concept_scores(activations) - before
    assert moves[0, 0] < 0
    np.testing.assert_allclose(moves, np.broadcast_to(moves[0], moves.shape), atol=1e-5)


def test_names_go_by_their_index_and_are_optional(folder):
    (folder / "concept_names.csv").write_bytes(b'\xef\xbb\xbfindex,name\r\n3,d\r\n\r\n0,"a, b"\r\n2,c\r\n1,NA\r\n')
    assert load_model(folder).concept_names == ["a, b", "NA", "c", "d"]
    (folder / "concept_names.csv").write_text("0;a, b;\n1;b;\n2;c;\n3;d;\n")
    assert load_model(folder).concept_names == ["a, b", "b", "c", "d"]
    (folder / "concept_names.csv").unlink()
    assert load_model(folder).concept_names[3] == "concept_3"


@pytest.mark.parametrize(
    ("text", "message"),
    [("0,a\n1,b\n", "has 2 names"), ("1,a\n2,b\n3,c\n4,d", "units 0 to 3"), ("0,a\n0,b", "line 2"), ("a\nb", "line 1")],
)
def test_names_of_other_units_are_refused(folder, text, message):
    (folder / "concept_names.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load_model(folder)
