import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import layouts

from cbm_audit import InputError
from cbm_audit.datasets import broden, cifar, concept_folders, cub, folder
from cbm_audit.datasets.annotations import Annotations
from cbm_audit.datasets.concept_lists import read_concept_list
from cbm_audit.inputs.images import list_images


@pytest.mark.parametrize("names_in", ["..", ".", "attributes"])
def test_cub_follows_its_lists_and_treats_not_visible_as_unknown(tmp_path, names_in):
    root, present, certainty = layouts.cub(tmp_path)
    (tmp_path / "attributes.txt").rename(root / names_in / "attributes.txt")
    known = cub.annotate(cub.root_of(tmp_path), "all")
    np.testing.assert_array_equal(known.concepts, np.where(certainty == 1, np.nan, present))
    assert list(known.rows.index[:2]) == ["images/001.Bird/bird_99.jpg", "images/002.Bird/bird_98.jpg"]
    assert known.rows.iloc[:2].to_numpy().tolist() == [["001.Bird", "test"], ["002.Bird", "train"]]


def test_kohs_attributes_are_majority_votes_of_training_images(tmp_path):
    root, present, certainty = layouts.cub(tmp_path)
    concepts = cub.annotate(root, "koh").concepts
    assert concepts.shape[1] == 112
    assert [name.split("::")[1] for name in concepts.columns[[0, 1, -1]]] == ["1", "4", "311"]
    voters = [row for row in range(48) if row % 3 == 0 and row % 4 > 0]
    votes = [present[voters, a][certainty[voters, a] > 1].mean() >= 0.5 for a in cub.KOH_ATTRIBUTES]
    assert concepts.iloc[0].tolist() == votes


@pytest.mark.parametrize("kind", ["cifar10", "cifar100"])
def test_cifar_pixels_classes_and_split(tmp_path, kind):
    written = layouts.cifar(tmp_path, kind)
    pixels, known = cifar.load(tmp_path, kind)
    np.testing.assert_array_equal(pixels, written)
    assert known.rows["class"].tolist() == ["ant", "bee"] * 30
    assert known.rows["split"].tolist() == ["train"] * 50 + ["test"] * 10


def test_cifar_as_class_folders(tmp_path):
    written = np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype=np.uint8)
    names = ["test/ant/0.png", "test/bee/0.png", "train/ant/0.png", "train/bee/0.png"]
    for name, image in zip(names, written, strict=True):
        (tmp_path / "cifar-main" / name).parent.mkdir(parents=True)
        Image.fromarray(image).save(tmp_path / "cifar-main" / name)
    pixels, known = cifar.load(tmp_path, "cifar10")
    np.testing.assert_array_equal(pixels, written)
    assert known.rows["class"].tolist() == ["ant", "bee"] * 2
    assert known.rows["split"].tolist() == ["test"] * 2 + ["train"] * 2
    assert cifar.Cifar(kind="cifar10", path=tmp_path).annotate(None).rows.equals(known.rows)
    Image.new("RGB", (64, 32)).save(tmp_path / "cifar-main" / names[0])
    with pytest.raises(InputError, match=r"0\.png: is 64 by 32 pixels"):
        cifar.load(tmp_path, "cifar10")


def test_broden_reads_masks_above_255_and_leaves_unannotated_cells_unknown(tmp_path):
    has = layouts.broden(tmp_path)
    concepts = broden.annotate(tmp_path, 0, 1).concepts
    np.testing.assert_array_equal(concepts[list(layouts.BRODEN_PARTS)][:-1], has[:-1])
    assert concepts.iloc[-1].isna().all()
    assert concepts["striped"].dropna().tolist() == [1]
    assert "bus" not in concepts  # number 44 is what 300 becomes in eight bits


def test_concept_folders_say_nothing_about_other_concepts(tmp_path):
    concepts = concept_folders.annotate(list_images(layouts.concept_folders(tmp_path)), "x").concepts
    assert concepts.sum().tolist() == [8, 8]
    assert concepts.count().tolist() == [16, 16]
    assert concepts.loc["dots/positives/0.png", "dots"] == 1


def test_a_concept_map_renames_and_merges():
    known = Annotations.of(
        ["a", "b", "c"], concepts=pd.DataFrame({"bill::long": [0, 1, None], "bill::short": [0, 0, None], "eye": 1})
    )
    np.testing.assert_array_equal(known.with_concept_map({"beak": ["Bill::*"]}, "map").concepts, [[0], [1], [np.nan]])
    with pytest.raises(InputError, match="no concept matches 'eyes'. Did you mean 'eye'"):
        known.with_concept_map({"x": ["eyes"]}, "map")


def test_a_folder_takes_classes_from_folders_and_partial_truth_from_a_table(here):
    ids = ["test/cat/3.png", "train/cat/1.png", "train/dog/2.png"]
    Path("t.csv").write_text("filename,size,furry\n2.png,big,yes\nC:\\photos\\train\\cat\\1.png,nil,?\n")
    known = folder.annotate(ids, Path("t.csv"))
    assert known.rows.to_numpy().tolist() == [["cat", "test"], ["cat", "train"], ["dog", "train"]]
    assert list(known.concepts) == ["size=big", "size=nil", "furry"]
    np.testing.assert_array_equal(known.concepts, [[np.nan] * 3, [0, 1, np.nan], [1, 0, 1]])


def test_a_folders_table_is_read_by_its_settings(here):
    ids = [f"{view}/{row}.png" for view in ("side", "top") for row in range(12)]
    rows = np.arange(12)[::-1]
    table = pd.DataFrame({"case": range(1, 13), "a": ids[:12][::-1], "b": ids[12:][::-1], "y": rows % 2})
    table.assign(partition=rows % 3, grade=rows % 3, wet=rows < 4).to_csv("t.csv", index=False)
    keys = {"kind": "folder", "path": ".", "labels": "t.csv", "ignore": ["grade"], "class_column": "y"}
    keys["split_codes"] = {0: "train", 1: "test", 2: "test"}
    with pytest.raises(InputError, match="the ids could be in 'a', 'b'"):
        folder.Folder(**keys).annotate_rows(ids)
    with pytest.warns(UserWarning, match="'case' .a counter., 'a' .names."):
        known = folder.Folder(**keys, id_column="b").annotate_rows(ids)
    assert known.rows.iloc[12:14].to_numpy().tolist() == [["0", "train"], ["1", "test"]]
    assert list(known.concepts) == ["wet"]
    np.testing.assert_array_equal(known.concepts["wet"], [np.nan] * 12 + [1] * 4 + [0] * 8)


def test_a_column_named_id_may_hold_stems_beside_the_paths_of_masks(here):
    Path("t.csv").write_text("id,mask,wet\na,masks/a.png,1\nb,masks/b.png,0\n")
    with pytest.warns(UserWarning, match="mask"):
        assert folder.annotate(["b.png", "a.png"], Path("t.csv")).concepts["wet"].tolist() == [0, 1]


def test_a_folders_table_may_hold_classes_and_no_concept(here):
    Path("t.csv").write_text("photo,label,mask\n1.png,cat,m1.png\n2.png,dog,m2.png\n")
    with pytest.warns(UserWarning, match="mask"):
        known = folder.annotate(["2.png", "1.png"], Path("t.csv"))
    assert (known.rows["class"].tolist(), list(known.concepts)) == (["dog", "cat"], [])


@pytest.mark.parametrize(("name", "cause"), [("1.png", "fits several images"), ("9.png", "is not among the images")])
def test_an_image_name_is_never_guessed(name, cause):
    with pytest.raises(InputError, match=cause):
        folder.match_image_ids([name], ["cat/1.png", "dog/1.png"], "labels.csv")


def test_annotations_survive_saving_whatever_their_names(tmp_path):
    known = Annotations.of(
        ["007", "NA", "=x"], ["1", None, "-b"], ["train", "test", None], pd.DataFrame({"=1+1": [1, 0, None]})
    )
    known.save(tmp_path)
    loaded = Annotations.load(tmp_path)
    assert list(loaded.rows.index) == ["007", "NA", "=x"]
    assert loaded.rows["class"].fillna("?").tolist() == ["1", "?", "-b"]
    np.testing.assert_array_equal(loaded.concepts["=1+1"], [1, 0, np.nan])


@pytest.mark.parametrize(
    "text", ["fur\r\na tail \r\n\r\nFur\r\n", json.dumps({"cat": ["fur", "a tail"], "dog": ["fur"]})]
)
def test_concept_lists(tmp_path, text):
    (tmp_path / "list").write_bytes(text.encode("utf-8-sig"))
    assert read_concept_list(tmp_path / "list") == ["fur", "a tail"]


def test_json_with_something_around_it_is_not_taken_for_lines_of_concepts(tmp_path):
    (tmp_path / "list").write_text('// exported\n{"cat": ["fur"]}\n')
    with pytest.raises(InputError, match="can't be read as a concept list"):
        read_concept_list(tmp_path / "list")
