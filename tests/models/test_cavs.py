"""Concept activation vectors in the forms that TCAV and Captum save."""

import pickle

import numpy as np
import pytest
import torch

from cbm_audit import InputError, load_model

DIRECTIONS = np.eye(3, 5)


def tcav(path, concepts, cavs, layer="mixed4c"):
    saved = {"concepts": concepts, "bottleneck": layer, "hparams": {"alpha": 0.01}, "cavs": list(cavs)}
    path.write_bytes(pickle.dumps(saved | {"accuracies": {"overall": np.float64(0.9)}, "saved_path": str(path)}))
    return path


def test_tcav_gives_the_concepts_direction_without_a_threshold(tmp_path):
    model = load_model(tcav(tmp_path / "cav.pkl", ["glazed", "random500_0"], [DIRECTIONS[0], -DIRECTIONS[0]]))
    assert (model.concept_names, model.directions.tolist()) == (["glazed"], DIRECTIONS[:1].tolist())
    assert np.isnan(model.thresholds).all()
    assert load_model(tcav(tmp_path / "cav.pkl", ["a", "b", "c"], DIRECTIONS)).concept_names == ["a", "b", "c"]


def test_captums_rows_follow_its_classes_and_not_its_concepts(tmp_path):
    stats = {"weights": torch.tensor(np.stack([-DIRECTIONS[0], DIRECTIONS[0]])), "classes": np.array([2, 7])}
    saved = {"concept_ids": [7, 2], "concept_names": ["glazed", "random_0"], "layer": "pool", "stats": stats}
    torch.save(saved, tmp_path / "7-2-pool.pkl")
    model = load_model(tmp_path / "7-2-pool.pkl")
    assert (model.concept_names, model.directions.tolist()) == (["glazed"], DIRECTIONS[:1].tolist())


def test_a_folder_of_one_layers_vectors_is_one_model(tmp_path):
    for name, direction in zip(["glazed", "lid", "random500_1"], DIRECTIONS, strict=True):
        tcav(tmp_path / f"{name}.pkl", [name, "random500_0"], [direction, -direction])
    model = load_model(tmp_path)
    assert (model.concept_names, model.directions.tolist()) == (["glazed", "lid"], DIRECTIONS[:2].tolist())
    tcav(tmp_path / "other.pkl", ["lid", "random500_0"], DIRECTIONS[:2], layer="mixed5a")
    with pytest.raises(InputError, match="layers 'mixed4c', 'mixed5a'"):
        load_model(tmp_path)
