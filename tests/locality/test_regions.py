"""Regions in each of their formats, and those that can't be right."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from cbm_audit import InputError
from cbm_audit.data.regions import Box, Point
from cbm_audit.inputs.regions.masks import read_mask
from cbm_audit.locality import rasters
from cbm_audit.locality.folder import open_folder
from cbm_audit.locality.matching import own_regions, regions_in, suggestions

BOX = Box(10, 4, 30, 12)


@pytest.fixture
def images(here):
    """Both are 40 x 20 to a viewer. The second is stored on its side."""
    (here / "images/sub").mkdir(parents=True)
    Image.new("RGB", (40, 20)).save("images/sub/a.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (20, 40)).save("images/sub/b.jpg", exif=exif)
    return open_folder("images")


def box_mask(value=255, size=(40, 20)):
    pixels = np.zeros(size[::-1], dtype=np.uint8)
    pixels[4:12, 10:30] = value
    return pixels


@pytest.mark.parametrize(
    "text",
    [
        "id,region,x0,y0,x1,y1\nsub/b.jpg,wing,10,4,30,12\nsub/a.png,wing,,,,\n",
        "Boxes\r\n\r\nPath;Part;xmin;ymin;xmax;ymax\r\nimages\\sub\\b.jpg; wing ;10,0;4,0;30,0;12,0\r\n;;;;;\r\n",
        ",image_id,region,x0,y0,x1,y1,visible\n0,b,wing,10,4,30,12,1\n1,a,wing,0,0,0,0,0\n",
    ],
)
def test_a_table_of_boxes_as_people_save_it(images, here, text):
    (here / "boxes.csv").write_bytes(text.encode("utf-8-sig"))
    assert regions_in(images, "boxes.csv").shapes == {"sub/b.jpg": {"wing": [BOX]}}


def test_coco_gives_boxes_polygons_and_visible_keypoints(images, here):
    content = {
        "images": [{"id": 7, "file_name": "b.jpg", "width": 40, "height": 20}],
        "categories": [{"id": 1, "name": "bird", "keypoints": ["beak", "tail"]}, {"id": 2, "name": "nest"}],
        "annotations": [
            {"image_id": 7, "category_id": 1, "bbox": [10, 4, 20, 8], "keypoints": [12, 5, 2, 0, 0, 0]},
            {"image_id": 7, "category_id": 2, "segmentation": [[10, 4, 30, 4, 30, 12, 10, 12]]},
        ],
    }
    (here / "coco.json").write_text(json.dumps(content))
    assert regions_in(images, "coco.json").shapes == {
        "sub/b.jpg": {"beak": [Point(12, 5)], "bird": [BOX], "nest": [BOX]}
    }
    content["images"][0] |= {"width": 20, "height": 40}
    (here / "coco.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match="is 20 x 40, but a viewer shows the image as 40 x 20"):
        regions_in(images, "coco.json")


def test_cubs_own_files(images, here):
    (here / "cub/parts").mkdir(parents=True)
    (here / "cub/images.txt").write_text("1 sub/a.png\n2 sub/b.jpg\n")
    (here / "cub/parts/parts.txt").write_text("1 back\n2 left wing\n")
    (here / "cub/parts/part_locs.txt").write_text("1 1 0.0 0.0 0\n1 2 12.0 5.0 1\n2 1 3.0 4.0 1\n")
    (here / "cub/bounding_boxes.txt").write_text("1 10.0 4.0 20.0 8.0\n")
    expected = {"sub/a.png": {"left wing": [Point(12, 5)]}, "sub/b.jpg": {"back": [Point(3, 4)]}}
    assert regions_in(images, "cub").shapes == regions_in(images, "cub/parts/part_locs.txt").shapes == expected
    assert regions_in(images, "cub/bounding_boxes.txt").shapes == {"sub/a.png": {"bird": [BOX]}}


def test_masks_are_found_by_stem_and_must_fit_their_image(images, here):
    (here / "masks/wing/sub").mkdir(parents=True)
    Image.fromarray(box_mask()).save("masks/wing/sub/b.png")
    Image.fromarray(box_mask(0)).save("masks/wing/sub/a.png")
    found = regions_in(images, "masks").shapes
    assert list(found) == ["sub/b.jpg"]
    np.testing.assert_array_equal(rasters.draw(found["sub/b.jpg"]["wing"], (40, 20)), rasters.draw([BOX], (40, 20)))
    Image.fromarray(box_mask().T).save("masks/wing/sub/b.png")
    with pytest.raises(InputError, match="b.png: is 20 x 40, but a viewer shows the image as 40 x 20"):
        regions_in(images, "masks")


def test_masks_in_any_mode_but_not_label_maps(here):
    palette = Image.fromarray(box_mask(15)).convert("P")
    palette.putpalette([0, 0, 0] * 15 + [192, 128, 128])
    forms = {
        "ones.png": Image.fromarray(box_mask(1)),
        "bits.png": Image.fromarray(box_mask() > 0),
        "deep.png": Image.fromarray(box_mask(1).astype(np.uint16) * 65535),
        "lossy.jpg": Image.fromarray(box_mask()).convert("RGB"),
        "alpha.png": Image.fromarray(np.dstack([box_mask(0)] * 3 + [box_mask()])),
        "palette.png": palette,
    }
    for name, image in forms.items():
        image.save(name)
        np.testing.assert_array_equal(read_mask(here / name), box_mask() > 0, name)
    red_and_green = np.dstack([box_mask(), np.roll(box_mask(), 8, axis=0), box_mask(0)])
    for several in (box_mask(1) + np.roll(box_mask(2), 8, axis=0), red_and_green):
        Image.fromarray(several).save("labels.png")
        with pytest.raises(InputError, match="may mark several regions"):
            read_mask(here / "labels.png")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"x": 12, "y": 30}, r"outside their image .* 'wing' of 'sub/b.jpg', at \(12, 30\) in an image of 40 x 20"),
        ({"x": 0.3, "y": 0.9}, "between 0 and 1"),
        ({"x": 12, "y": 5, "id": "c.jpg"}, "'c.jpg' is not among the images"),
        ({"x": 12, "y": None}, "column 'y': has no finite number"),
        ({"x": 12, "y": 5, "width": 3, "height": 3}, "may be a box's corner"),
        ({"x0": 10, "y0": 4, "x1": 8, "y1": 12}, "edges are reversed"),
        ({"left": 3}, "has no coordinates"),
    ],
)
def test_regions_that_cant_be_right_are_refused(images, row, message):
    with pytest.raises(InputError, match=message):
        regions_in(images, pd.DataFrame([{"id": "sub/b.jpg", "region": "wing"} | row]))


def test_a_concept_takes_the_regions_that_its_name_mentions(here):
    regions = ["back", "beak", "left wing", "right wing", "tail", "upper tail"]
    wings = ("left wing", "right wing")
    expected = {
        "has_wing_color::blue": wings,
        "longWings": wings,
        "torn left wing": ("left wing",),
        "upper tail color": ("upper tail",),
        "black background": (),
        "cone bill": ("beak",),
        "long-billed": ("beak",),
        "red-winged": wings,
        "a bill as long as the tail": ("tail",),
        "billowing": (),
    }
    assert own_regions(list(expected), regions, None) == list(expected.values())
    (here / "of.csv").write_text("concept,region\nCone bill,Beak\nCone bill,back\nlongWings,\n")
    assert own_regions(["cone bill", "longWings", "tail"], regions, "of.csv") == [("back", "beak"), (), ("tail",)]
    with pytest.raises(InputError, match="no image has the region 'beek'. Did you mean 'beak'"):
        own_regions(["cone bill"], regions, {"cone bill": "beek"})
    with pytest.raises(InputError, match="there is no concept 'bill'"):
        own_regions(["cone bill"], regions, {"bill": "beak"})


def test_synonyms_and_other_forms_of_a_word():
    regions = ["abdomen", "eye", "foot", "leg", "nose", "nucleus"]
    concepts = ["white-bellied", "red-eyed", "webbed feet", "long-legged", "blunt-nosed", "nuclear shape"]
    assert own_regions(concepts, regions, None) == [(region,) for region in regions]


@pytest.mark.parametrize(
    ("regions", "stated", "expected"),
    [
        (["crown", "left leg", "wing"], None, {"black head": ["crown"], "webbed feet": ["left leg"]}),
        (["crown", "left leg"], {"black head": []}, {"black head": [], "webbed feet": ["left leg"]}),
        (["bird"], None, {"black head": ["bird"], "webbed feet": ["bird"], "blue wing": ["bird"]}),
    ],
)
def test_the_suggested_file_can_be_given_as_it_is(here, regions, stated, expected):
    concepts = ["black head", "webbed feet", "blue wing"]
    [note] = suggestions(concepts, regions, own_regions(concepts, regions, stated), stated)
    (here / "region_of.json").write_text(note.partition("--region-of: ")[2])
    own = own_regions(concepts, regions, "region_of.json")
    assert own[: len(expected)] == [tuple(names) for names in expected.values()]
    assert suggestions(concepts, regions, own, "region_of.json") == []


@pytest.mark.parametrize(
    ("text", "id_column"),
    [
        ("id,region,x,y,is_visible\nsub/b.jpg,wing,10,4,1\nsub/a.png,wing,0,0,0\n", None),
        ("id,region,x,y,image_width\nsub/b.jpg,wing,10,4,40\nsub/a.png,wing,-1,-1,40\n", None),
        ("id,image,region,x,y\n0,sub/b.jpg,wing,10,4\n1,sub/a.png,wing,,\n", None),
        ("Photo,region,x,y\nsub/b.jpg,wing,10,4\n", "photo"),
    ],
)
def test_points_as_people_save_them(images, here, text, id_column):
    (here / "points.csv").write_text(text)
    assert regions_in(images, "points.csv", id_column).shapes == {"sub/b.jpg": {"wing": [Point(10, 4)]}}


@pytest.mark.parametrize("extent", [("x2", "y2"), ("box_width", "box_height"), ("x_max", "y_max")])
def test_a_boxs_corner_is_never_taken_for_a_point(images, extent):
    table = pd.DataFrame([["sub/a.png", "wing", 10, 4, 30, 12]], columns=["id", "region", "x", "y", *extent])
    with pytest.raises(InputError, match="may be a box's corner"):
        regions_in(images, table)
