import numpy as np
import pytest
from scipy import ndimage

from cbm_audit.datasets import elements

AREAS = {"circle": np.pi / 4, "square": 1, "triangle": 1 / 2, "plus": 5 / 9}
INK = {"solid": 1, "striped": 1 / 2, "dotted": 1 - np.pi / 16}


def test_the_pixels_show_the_labelled_concepts():
    known = elements.annotate("task", 0, 150)
    assert known.rows["class"].nunique() > 30
    for index, (_, labels) in enumerate(known.concepts.iterrows()):
        shape, colour, texture = labels.index[labels == 1]
        (element,) = elements.scene("task", 0, index)
        pixels = elements.render([element], 256)
        ink = pixels[(pixels != 255).any(axis=2)]
        assert 48 <= element.side * 256 <= 80
        assert elements.COLOURS[ink[0].argmax()] == colour
        assert len(ink) / (element.side * 256) ** 2 == pytest.approx(AREAS[shape] * INK[texture], rel=0.13)


def test_domains_differ_as_described():
    counts = {d: elements.annotate(d, 0, 60).concepts.sum(axis=1) for d in ("task", "near_all", "near_some", "ood")}
    assert (counts["task"] == 3).all() and (counts["near_all"] == 3).all() and (counts["ood"] == 1).all()
    assert counts["near_some"].mean() > 6
    for index in range(30):
        scene = elements.scene("near_some", 0, index)
        masks = [ndimage.binary_fill_holes((elements.render([element], 256) != 255).any(axis=2)) for element in scene]
        assert len(masks) == 4
        assert np.sum(masks, axis=0).max() == 1


def test_backbone_targets_are_the_pairs_and_triples():
    targets = elements.backbone_targets("task", 0, 20)
    assert targets.shape == (20, 69)
    assert (targets.sum(axis=1) == 4).all()


def test_scenes_follow_the_seed():
    assert elements.scene("task", 0, 5) == elements.scene("task", 0, 5) != elements.scene("task", 1, 5)
