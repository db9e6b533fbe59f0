"""Pascal VOC's XML files, each named as its image. An object is a region, and so is each of its parts."""

from pathlib import Path
from xml.etree import ElementTree

from cbm_audit.core.errors import reading
from cbm_audit.inputs.regions.marks import Marks, box, turned
from cbm_audit.inputs.tables.text import read_text


def read_file(marks: Marks, path: Path, image: str) -> None:
    with reading(path, "Pascal VOC's XML", "Each object needs a name and a bndbox."):
        root = ElementTree.fromstring(read_text(path).lstrip())
        marks.state_size(image, root.findtext("size/width"), root.findtext("size/height"))
        for thing in [*root.iterfind("object"), *root.iterfind("object/part")]:
            name = thing.findtext("name")
            edges = [thing.findtext(f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax")]
            if not name or not all(edges):
                raise ValueError("an object lacks its name or an edge")
            if thing.find("robndbox") is not None:
                raise ValueError("a robndbox is a rotated box, which isn't read")
            degrees = thing.findtext("attributes/attribute[name='rotation']/value")  # as CVAT writes it
            marks.add(image, name, turned(box(edges), float(degrees or 0)))
