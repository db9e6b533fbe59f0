"""The same shapes as each tool exports them, and files whose unit, convention or background is open."""

import base64
import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path as Outline
from PIL import Image, ImageFilter
from pycocotools import mask as coco_masks

from cbm_audit import InputError
from cbm_audit.data.regions import Box, Point
from cbm_audit.inputs.regions.marks import RegionOptions
from cbm_audit.locality import rasters
from cbm_audit.locality.folder import open_folder
from cbm_audit.locality.matching import regions_in

SIZE = (200, 100)
BOX = Box(120, 20, 180, 50)
TRIANGLE = [(20, 10), (150, 30), (40, 90)]
# The box (100, 30, 150, 55), turned clockwise about its centre by the angle whose sine is 0.6.
DEGREES = np.degrees(np.arcsin(0.6))
TURNED = [(112.5, 17.5), (152.5, 47.5), (137.5, 67.5), (97.5, 37.5)]
Y, X = np.mgrid[:100, :200] + 0.5
ELL = ((X > 30) & (X < 90) & (Y > 20) & (Y < 30)) | ((X > 30) & (X < 40) & (Y > 20) & (Y < 70))


@pytest.fixture(autouse=True)
def images(here):
    for name in ("a.jpg", "b.png"):
        write(f"images/{name}", Image.new("RGB", SIZE))


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = Image.fromarray(content.astype(np.uint8))
    if isinstance(content, Image.Image):
        content.save(path)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    return name


def read(source, **options):
    return regions_in(open_folder("images"), source, options=RegionOptions(**options))


def of_a(source, **options):
    return read(source, **options).shapes["a.jpg"]


def inside(corners):
    return Outline(corners).contains_points(np.column_stack([X.ravel(), Y.ravel()])).reshape(X.shape)


def assert_covers(shapes, expected, slack=0.03):
    assert (rasters.draw(shapes, SIZE) ^ expected).sum() <= slack * expected.sum()


def coco(*annotations, size=SIZE):
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": size[0], "height": size[1]}],
        "categories": [{"id": 1, "name": "wing"}],
        "annotations": [{"image_id": 1, "category_id": 1} | annotation for annotation in annotations],
    }
    return write("coco.json", content)


def runs(pixels):
    return np.diff([0, *np.flatnonzero(np.diff(pixels, prepend=False)), pixels.size]).tolist()


def table(columns, *rows):
    return pd.DataFrame([["a.jpg", "wing", *row] for row in rows], columns=["id", "region", *columns.split()])


def test_cocos_segmentation_is_the_region_and_not_its_box():
    other = [(170, 70), (190, 70), (190, 95)]
    outlines = [np.ravel(corners).tolist() for corners in (TRIANGLE, other)]
    for bbox in ([20, 10, 170, 85], [0, 0, 0, 0], []):
        assert_covers(of_a(coco({"bbox": bbox, "segmentation": outlines}))["wing"], inside(TRIANGLE) | inside(other))


def test_cocos_run_length_masks():
    compressed = coco_masks.encode(np.asfortranarray(ELL, dtype=np.uint8))["counts"].decode()
    for number in (int, float, str):
        for counts in (compressed, list(map(number, runs(ELL.T.ravel())))):
            found = of_a(coco({"iscrowd": 1, "segmentation": {"size": [number(100), number(200)], "counts": counts}}))
            assert_covers(found["wing"], ELL, 0)
    for counts in (compressed[:20], compressed * 3, [5, 5]):
        with pytest.raises(InputError, match="coco.json, 'wing' in 'a.jpg': can't be read as a mask"):
            read(coco({"segmentation": {"size": [100, 200], "counts": counts}}))


def test_cocos_crowds_turned_boxes_and_tiny_boxes():
    found = read(coco({"bbox": [120, 20, 60, 30]}, {"bbox": [0, 0, 190, 90], "iscrowd": 1}))
    assert found.shapes == {"a.jpg": {"wing": [BOX]}}
    assert found.notes == ["coco.json: boxes around a crowd were left out (1)."]
    assert_covers(of_a(coco({"bbox": [100, 30, 50, 25], "attributes": {"rotation": DEGREES}}))["wing"], inside(TURNED))
    assert of_a(coco({"bbox": [135, 5, 30, 60], "attributes": {"rotation": 90}})) == {"wing": [BOX]}
    assert of_a(coco({"bbox": [9, 19, 2, 2]}, {"bbox": [50, 60, 0, 0]})) == {"wing": [Point(10, 20), Point(50, 60)]}
    with pytest.raises(InputError, match="no known pivot"):
        read(coco({"bbox": [100, 30, 50, 25], "rotation": 30}))


def test_regions_marked_at_another_size_are_scaled_only_if_the_proportions_agree():
    found = read(coco({"bbox": [240, 40, 120, 60]}, size=(400, 200)))
    assert found.shapes == {"a.jpg": {"wing": [BOX]}}
    assert "marked at another size (1)" in found.notes[0]
    square = coco({"bbox": [240, 80, 120, 120]}, size=(400, 400))
    with pytest.raises(InputError, match="is 400 x 400, but a viewer .* --region-units stretched"):
        read(square)
    assert of_a(square, region_units="stretched") == {"wing": [BOX]}
    write("masks/wing/a.png", ELL[::2, ::2] * 255)
    assert_covers(of_a("masks")["wing"], ELL, 0)


@pytest.mark.parametrize(
    ("folder", "labels", "names", "text"),
    [
        ("set", "set", "set/classes.txt", "no\nleft wing\n"),
        ("set/obj_train_data", "set/obj_train_data", "set/obj.names", "no\r\nleft wing"),
        ("set", "set/labels/val", "set/data.yaml", "names:\n  0: no\n  1: left wing\n"),
        ("set/test/labels", "set/test/labels", "set/data.yaml", "nc: 2\nnames: [no, left wing]\n"),
    ],
)
def test_yolo(folder, labels, names, text):
    write(f"{labels}/a.txt", "1 0.75 0.35 0.3 0.3\n\n0 0.1 0.1 0.75 0.3 0.2 0.9\n")
    write(f"{labels}/b.txt", "")
    write("set/train.txt", "images/a.jpg\n")
    with pytest.raises(InputError, match="no names for their classes"):
        read(folder)
    write(names, text)
    found = of_a(folder)
    assert found["left wing"] == [pytest.approx(BOX)]
    assert_covers(found["no"], inside(TRIANGLE))
    write(f"{labels}/b.txt", "2 0.5 0.5 0.1 0.1")
    with pytest.raises(InputError, match="b.txt, line 1: .* class 2 isn't among the 2 names"):
        read(folder)


def test_yolos_poses_are_not_taken_for_polygons():
    write("set/a.txt", "0 0.5 0.5 0.2 0.2 0.4 0.4 0.6 0.6")
    write("set/data.yaml", "kpt_shape: [2, 2]\nnames: [bird]")
    with pytest.raises(InputError, match="poses"):
        read("set")


def test_pascal_voc_with_parts_and_a_stale_file_name():
    edges = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>".format
    turn = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
    write(
        "voc/a.xml",
        f"""<?xml version="1.0" encoding="utf-8"?>
        <annotation verified="yes"><filename>b.png</filename><size><width>0</width><height>0</height></size>
        <object><part><name>wing</name>{edges(*BOX)}</part><name>bird</name>{edges(10, 5, 190, 95)}</object>
        <object><name>tail</name>{edges(135, 5, 165, 65)}{turn}</object></annotation>""",
    )
    expected = {"a.jpg": {"bird": [Box(10, 5, 190, 95)], "wing": [BOX], "tail": [BOX]}}
    assert read("voc").shapes == read("voc/a.xml").shapes == expected
    write("voc/a.txt", "0 0.5 0.5 0.2 0.2")
    with pytest.raises(InputError, match="as .xml and as .txt"):
        read("voc")


def test_cvat():
    rle = ", ".join(map(str, runs(ELL[20:70, 30:90].ravel())))
    text = f"""<annotations><version>1.1</version><image id="0" name="a.jpg" width="200" height="100">
        <box label="box" xtl="120" ytl="20" xbr="180" ybr="50"><attribute name="side">left</attribute></box>
        <box label="turned" xtl="100" ytl="30" xbr="150" ybr="55" rotation="{DEGREES}"/>
        <polygon label="polygon" points="20,10;150,30;40,90"/><polyline label="line" points="1,2;30,40"/>
        <ellipse label="ellipse" cx="100" cy="50" rx="40" ry="20" rotation="90"/><tag label="bird"/>
        <mask label="mask" rle="{rle}" left="30" top="20" width="60" height="50"/>
        <skeleton label="body"><points label="eye" outside="0" points="5,6"/>
        <points label="tail" outside="1" points="7,8"/></skeleton></image></annotations>"""
    regions = read(write("annotations.xml", text))
    found = regions.shapes["a.jpg"]
    assert regions.names == ["box", "ellipse", "eye", "mask", "polygon", "turned"]
    assert (found["box"], found["eye"]) == ([BOX], [Point(5, 6)])
    assert_covers(found["turned"], inside(TURNED))
    assert_covers(found["polygon"], inside(TRIANGLE))
    assert_covers(found["ellipse"], np.hypot((X - 100) / 20, (Y - 50) / 40) < 1)
    assert_covers(found["mask"], ELL, 0)
    assert regions.notes == ["annotations.xml: lines were left out (1)."]
    with pytest.raises(InputError, match="tracks of a video"):
        read(write("video.xml", '<annotations><track id="0" label="bird"/></annotations>'))


def test_labelme_beside_the_images():
    png = io.BytesIO()
    Image.fromarray(ELL[20:70, 30:90].astype(np.uint8)).save(png, "PNG")
    points = {
        "rectangle": [(180, 20), (120, 50)],
        "polygon": TRIANGLE,
        "circle": [(100, 50), (118, 74)],
        "point": [(5, 6)],
        "mask": [(30, 20), (89, 69)],
        "line": [(1, 2), (30, 40)],
    }
    mask = base64.b64encode(png.getvalue()).decode()
    shapes = [{"label": kind, "shape_type": kind, "points": points[kind], "mask": mask} for kind in points]
    write("images/a.json", {"shapes": shapes, "imagePath": "..\\a.jpg", "imageWidth": 200, "imageHeight": 100})
    found = of_a("images")
    assert list(found) == list(points)[:-1]
    assert (found["rectangle"], found["point"]) == ([BOX], [Point(5, 6)])
    assert_covers(found["polygon"], inside(TRIANGLE))
    assert_covers(found["circle"], np.hypot(X - 100, Y - 50) < 30)
    assert_covers(found["mask"], ELL, 0)


def label_studio(image, *values):
    size = {"original_width": 200, "original_height": 100, "from_name": "tool"}
    results = [size | {"id": value.pop("id", at), "value": value} for at, value in enumerate(values)]
    cancelled = {"was_cancelled": True, "result": [size | {"value": {"x": 1, "y": 1, "labels": ["skipped"]}}]}
    return write("export.json", [{"data": {"image": image}, "annotations": [{"result": results}, cancelled]}])


@pytest.mark.parametrize(
    "image",
    [
        "/data/upload/3/0a1b2c3d-a.jpg",
        "https://labels.example/media/upload/3/0a1b2c3d-a.jpg?token=1",
        "/data/local-files/?d=my%20birds/a.jpg",
        "s3://birds/a.jpg",
    ],
)
def test_label_studio(image):
    box = {"x": 60, "y": 20, "width": 30, "height": 30, "id": "same"}
    export = label_studio(
        image,
        {**box},
        {**box, "labels": ["box"]},
        {"x": 56.25, "y": 17.5, "width": 25, "height": 25, "rotation": DEGREES, "rectanglelabels": ["turned"]},
        {"points": [(10, 10), (75, 30), (20, 90)], "polygonlabels": ["polygon"]},
        {"x": 10, "y": 10, "width": 0.5, "keypointlabels": ["eye"]},
        {"choices": ["bird"]},
    )
    found = of_a(export)
    assert list(found) == ["box", "turned", "polygon", "eye"]
    assert (found["box"], found["eye"]) == ([BOX], [Point(20, 10)])
    assert_covers(found["turned"], inside(TURNED))
    assert_covers(found["polygon"], inside(TRIANGLE))


def test_label_studios_brush_is_refused():
    with pytest.raises(InputError, match="'wing' of 'a.jpg' is a brush stroke"):
        read(label_studio("a.jpg", {"rle": [0, 1], "brushlabels": ["wing"]}))


def test_a_region_needs_a_name():
    with pytest.raises(InputError, match="a region of 'a.jpg' has no name"):
        read(label_studio("a.jpg", {"x": 10, "y": 10, "keypointlabels": [" "]}))


def test_label_studios_percent_is_not_applied_twice():
    with pytest.raises(InputError, match="states its own units"):
        read(label_studio("a.jpg", {"x": 10, "y": 10, "keypointlabels": ["eye"]}), region_units="percent")


@pytest.mark.parametrize(
    ("columns", "row", "options"),
    [
        ("x1 y1 x2 y2", BOX, {}),
        ("XMin XMax YMin YMax", (0.6, 0.9, 0.2, 0.5), {"region_units": "fractions"}),
        ("left top width height", (120, 20, 60, 30), {}),
        ("x_center y_center w h", (150, 35, 60, 30), {}),
        ("bbox_x bbox_y bbox_width bbox_height", (120, 20, 60, 30), {"box_format": "xywh"}),
        ("x y width height", (75, 35, 30, 30), {"box_format": "cxcywh", "region_units": "percent"}),
        ("bbox", ["[120, 20, 180, 50]"], {"box_format": "xyxy"}),
        ("bbox", [[120, 20, 60, 30]], {"box_format": "xywh"}),
        ("x0 y0 x1 y1", (600, 200, 900, 500), {"region_units": "1000x1000"}),
        ("x0 y0 x1 y1", (60, 20, 90, 50), {"region_units": "percent"}),
        ("x0 y0 x1 y1 image_width image_height", (240, 40, 360, 100, 400, 200), {}),
        ("width height xmin ymin xmax ymax", (100, 50, 60, 10, 90, 25), {}),
        ("x0 y0 x1 y1 width height", (*BOX, 60, 30), {}),
    ],
)
def test_tables_in_each_convention_are_refused_until_it_is_known(columns, row, options):
    assert of_a(table(columns, row), **options) == {"wing": [pytest.approx(BOX)]}
    for name in options:
        with pytest.raises(InputError, match=f"--{name.replace('_', '-')}"):
            read(table(columns, row), **(options | {name: None}))


def test_small_numbers_can_be_pixels_and_percent_signs_are_fractions():
    assert of_a(table("x y", (60, 20)), region_units="pixels") == {"wing": [Point(60, 20)]}
    signs = table("x y", ("60%", "20%"))
    with pytest.raises(InputError, match="--region-units fractions"):
        read(signs, region_units="percent")
    assert of_a(signs, region_units="fractions") == {"wing": [Point(120, 20)]}


def test_a_few_faulty_boxes_are_counted_and_many_refused():
    faulty = [(50, 50, 50, 50), (150, 20, 230, 50), (300, 20, 320, 50), ("-",) * 4, (-1,) * 4]
    found = read(table("x0 y0 x1 y1", *[BOX] * 10, *faulty))
    assert found.shapes["a.jpg"]["wing"] == [*[BOX] * 10, Box(150, 20, 200, 50)]
    assert [note.partition(", such")[0] for note in sorted(found.notes)] == [
        "regions: shapes outside their image were left out (1)",
        "regions: shapes that overhang their image were clipped (1)",
        "regions: shapes without an area were left out (1)",
    ]
    overhanging = table("x0 y0 x1 y1", *[BOX, (150, 20, 230, 50)] * 5)
    with pytest.raises(InputError, match=r"overhang their image \(5 of 10\)"):
        read(overhanging)
    assert of_a(overhanging, region_units="pixels")["wing"][1] == Box(150, 20, 200, 50)
    with pytest.raises(InputError, match="may turn the boxes"):
        read(table("x0 y0 x1 y1 angle", (*BOX, 0.5)))


def test_a_whole_datasets_file_serves_a_subset():
    rows = table("x0 y0 x1 y1", BOX, (5, 5, 900, 900), (9, 9, 1, 1))
    found = read(rows.assign(id=["train/a.jpg", "train/c.jpg", "test/d.jpg"]))
    assert found.shapes == {"a.jpg": {"wing": [BOX]}}
    assert "aren't in images were left out (2 of 3 images, such as 'train/c.jpg')" in found.notes[0]
    with pytest.raises(InputError, match="'train/a.jpg', 'test/a.jpg' all fit the image 'a.jpg'"):
        read(rows.assign(id=["train/a.jpg", "train/c.jpg", "test/a.jpg"]))


@pytest.mark.parametrize(
    ("file", "region"),
    [
        ("a_attribute_pigment_network.png", "pigment_network"),
        ("a_segmentation.png", "segmentation"),
        ("a-wing-mask.png", "wing"),
        ("wing/a_mask.png", "wing"),
        ("wing/a.jpg.png", "wing"),
    ],
)
def test_masks_named_by_a_suffix(file, region):
    write(f"masks/{file}", ELL * 255)
    write(f"masks/{file.replace('a', 'c', 1)}", ELL * 255)
    write("masks/README.txt", "Masks of 2 images.")
    found = read("masks")
    assert found.names == [region]
    assert_covers(found.shapes["a.jpg"][region], ELL, 0)
    assert re.search(r"left out \(1\b", found.notes[0])


def test_label_maps_need_their_values():
    triangle = inside(TRIANGLE) & ~ELL
    labels = (ELL + 2 * triangle + 255 * (X > 190)).astype(np.uint8)
    palette = Image.fromarray(labels)
    palette.putpalette([0, 0, 0, 255, 0, 0, 0, 128, 0] + [224] * 759)
    for image, values in [
        (labels, {"wing": 1, "tail": [2]}),
        (labels.astype(np.uint8)[..., None].repeat(3, axis=2), {"wing": "1", "tail": "2"}),
        (palette, {"wing": 1, "tail": "#008000"}),
        (palette.convert("RGB"), {"wing": "#FF0000", "tail": "#008000"}),
    ]:
        write("maps/val/a.png", image)
        for folder in ("maps", "maps/val"):
            with pytest.raises(InputError, match="--mask-value"):
                read(folder)
            found = of_a(folder, mask_values=values)
            assert_covers(found["wing"], ELL, 0)
            assert_covers(found["tail"], triangle, 0)
    with pytest.raises(InputError, match="is in colour"):
        read("maps", mask_values={"wing": 1})


@pytest.mark.parametrize(("inner", "outer"), [(0, 255), (128, 255), (1, 255)])
def test_a_white_background_or_a_value_to_ignore_is_not_the_region(inner, outer):
    background = outer * (X > 150) if inner == 1 else outer
    write("masks/wing/a.png", np.where(ELL, inner, background))
    write("masks/tail/a.png", inside(TRIANGLE) * 255)
    with pytest.raises(InputError, match="wing/a.png: .*--mask-value"):
        read("masks")
    found = of_a("masks", mask_values={"wing": inner})
    assert_covers(found["wing"], ELL, 0)
    assert_covers(found["tail"], inside(TRIANGLE), 0)


def test_a_mask_with_soft_edges_is_no_label_map():
    disc = np.hypot(X - 100, Y - 50) < 40
    write("masks/wing/a.png", Image.fromarray(disc).convert("L").filter(ImageFilter.GaussianBlur(1)))
    assert_covers(of_a("masks")["wing"], disc)


@pytest.mark.parametrize("option", [{"region_units": "cm"}, {"box_format": "yxyx"}, {"mask_values": {"wing": "red"}}])
def test_an_options_unknown_value_is_refused(option):
    with pytest.raises(InputError, match=r"^--[a-z-]+ got"):
        RegionOptions(**option)
