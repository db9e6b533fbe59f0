"""The locality experiment of a study."""

import numpy as np
import pandas as pd
import pytest
from support import studies

from cbm_audit import InputError
from cbm_audit.datasets import elements
from cbm_audit.storage.store import open_store
from cbm_audit.study.execute import execute
from cbm_audit.study.records import marker_of

pytestmark = pytest.mark.xdist_group("vision")

# Its features are how red, green and blue the most vivid pixel is, and where the object lies.
VIVID = """
import numpy as np, torch
def prepare(image):
    pixels = torch.tensor(np.array(image.resize((32, 32)))).movedim(2, 0) / 255
    ramp, is_object = torch.linspace(0, 0.2, 32), pixels.amin(0) < 1
    return torch.cat([(2 * pixels - pixels.sum(0)).relu(), torch.stack([is_object * ramp, is_object * ramp[:, None]])])
build = lambda: (torch.nn.Identity(), prepare)
"""


@pytest.fixture
def config(here):
    (here / "vivid.py").write_text(VIVID)
    return {
        "study": "where",
        "seeds": [0],
        "datasets": {"task": {"kind": "elements", "domain": "task", "images": 130, "size": 32, "test_share": 0.5}},
        "backbones": {"net": {"kind": "custom", "factory": "vivid:build", "pooling": "max"}},
        "models": {"pcbm": {"method": "pcbm", "source": "task"}},
        "head": {"lam": 0.05},
        "experiments": {"where": {"kind": "locality", "images": 50}},
        "runtime": {"device": "cpu", "shards": 2},
    }


def test_shards_fill_one_store_and_hiding_agrees_with_counterfactuals(config, capsys):
    root = studies.run_here(config, until="fit")
    plan, store = studies.plan_of(config), root / "hidden/where.zarr"
    for shard in ("1of2", "2of2"):
        execute(plan.job_making(marker_of(store.as_posix(), shard)))
    studies.run_here(config)
    assert "where.zarr: 0 of 12 chunks to compute" in capsys.readouterr().out
    moves = open_store(store).details["geometry"]["moves"]
    assert len(open_store(store).ids) == 50 * (2 * 7 + len(elements.CONCEPTS)) + 48 * len(moves)
    colours = pd.read_csv(root / "tables/locality.csv", index_col="concept").loc[list(elements.COLOURS)]
    assert set(colours["locality"]) == {"local"}
    np.testing.assert_allclose(colours[["share_lost", "share_lost_counterfactual"]], 1, atol=0.1)
    assert (root / "figures/where.png").exists()


def test_bad_regions_stop_the_study_before_any_network(config, here):
    (here / "points.csv").write_text("id,region,x,y\nelsewhere.png,object,3,4\n")
    config["experiments"]["where"]["regions"] = "points.csv"
    with pytest.raises(InputError, match="'elsewhere.png' is not among the images"):
        studies.run_here(config, until="check_study")


def test_a_study_reads_regions_by_its_options_and_reports_what_it_left_out(config, here):
    ids = [f"task-{number:06}" for number in range(140)]
    pd.DataFrame({"id": ids, "region": "red", "x": 10, "y": 10, "w": 80, "h": 80}).to_csv("boxes.csv", index=False)
    config["experiments"]["where"] |= {"regions": "boxes.csv", "box_format": "xywh", "region_units": "percent"}
    root = studies.run_here(config)
    assert "left out (10 of 140 images" in (root / "experiments/where/pcbm/report.html").read_text()


def test_elements_masks_cover_each_object_and_a_counterfactual_changes_one_concept():
    scene, regions = elements.scene("near_some", 0, 0), elements.regions("near_some", 0, 1, 64)
    for concept, masks in regions.shapes["near_some-000000"].items():
        covered = np.any([mask.read() for mask in masks], axis=0)
        assert covered[(elements.render([e for e in scene if concept in e.concepts], 64) < 255).any(axis=2)].all()
        assert not covered[
            (elements.render([e for e in scene if concept not in e.concepts], 64) < 255).any(axis=2)
        ].any()
    shape, colour, texture = scene[0].concepts
    changed = elements.counterfactual(scene[0], colour, np.random.default_rng(0))
    assert changed.concepts[::2] == (shape, texture)
    assert changed.concepts[1] in set(elements.COLOURS) - {colour}
