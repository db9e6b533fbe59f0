"""One table of labels, written in each form that is read. NaN is unknown."""

import json
import pickle
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import pandas as pd
from scipy import sparse

TAGS = ["glazed", "handle", "spout", "lid", "foot", "crazed", "painted"]


@dataclass
class Table:
    ids: list
    names: list
    values: np.ndarray

    @classmethod
    def random(cls, seed, *, complete=False):
        rng = np.random.default_rng(seed)
        rows, count = rng.integers(40, 130), rng.integers(4, len(TAGS) + 1)
        values = (rng.random((rows, count)) < rng.uniform(0.25, 0.6, count)).astype(float)
        values[~values.any(axis=1), 0] = 1
        if not complete:
            values[:, 1:][rng.random((rows, count - 1)) < 0.1] = np.nan
        return cls(
            [f"pot{row:03}.jpg" for row in rng.permutation(rows)], rng.permutation(TAGS)[:count].tolist(), values
        )

    def wide(self, present=1, absent=0, unknown=None):
        cells = [[unknown if np.isnan(v) else present if v else absent for v in row] for row in self.values]
        return pd.DataFrame(cells, pd.Index(self.ids, name="id"), self.names, dtype=object)

    def long(self, columns=("image", "concept", "value")):
        rows = [(i, n, int(v)) for i, row in zip(self.ids, self.values, strict=True)
                for n, v in zip(self.names, row, strict=True) if not np.isnan(v)]  # fmt: skip
        return pd.DataFrame(rows, columns=columns).sample(frac=1, random_state=0)

    def lists(self):
        return [list(compress(self.names, row == 1)) for row in self.values]

    def tags(self, write):
        return pd.DataFrame({"image_name": self.ids, "tags": list(map(write, self.lists()))})


@dataclass
class Form:
    """`write(table, path)` saves it at `path`, or returns what stands for it in memory."""

    suffix: str
    write: object
    complete: bool = False  # the form can't hold unknown labels
    prefix: str | None = ""  # of each concept's name; None if the form has no names
    options: dict = field(default_factory=dict)


def _wide(options=None, **cells):
    return Form(".csv", lambda table, path: table.wide(**cells).to_csv(path), options=options or {})


def _tags(write, suffix=".csv", save="to_csv", **options):
    return Form(suffix, lambda table, path: getattr(table.tags(write), save)(path, index=False), True, "tags=", options)


def _long(columns=("image", "concept", "value"), options=None, **saving):
    return Form(".csv", lambda t, path: t.long(columns).to_csv(path, index=False, **saving), options=options or {})


def _label_studio_csv(table, path):
    cells = table.tags(lambda tags: tags[0] if len(tags) == 1 else json.dumps({"choices": tags}))
    rows = np.arange(len(cells))
    pd.DataFrame(
        {
            "annotation_id": rows + 7,
            "annotator": 1,
            "tags": cells["tags"],
            "created_at": "2024-05-01T10:00:00.000000Z",
            "id": rows + 1,
            "image": [f"/data/upload/3/{row:08x}-{name}" for row, name in enumerate(table.ids)],
            "lead_time": rows / 7,
        }
    ).to_csv(path, index=False)


def _label_studio_json(table, path):
    tasks = [
        {
            "id": row,
            "data": {"image": f"/data/local-files/?d={name}"},
            "annotations": [{"id": row, "result": [{"from_name": "tags", "value": {"choices": tags}}]}],
        }
        for row, (name, tags) in enumerate(zip(table.ids, table.lists(), strict=True))
    ]
    path.write_text(json.dumps(tasks))


def _koh(table, path):
    records = [
        {
            "img_path": name,
            "class_label": row % 3,
            "attribute_label": [int(value == 1) for value in labels],
            "attribute_certainty": [1 if np.isnan(value) else 3 for value in labels],
        }
        for row, (name, labels) in enumerate(zip(table.ids, table.values, strict=True))
    ]
    path.write_bytes(pickle.dumps(records))


def _hugging_face(table, path):
    import pyarrow as pa
    from pyarrow import parquet

    features = {"tags": {"feature": {"names": table.names, "_type": "ClassLabel"}, "_type": "Sequence"}}
    columns = {
        "image": [{"bytes": b"\x89PNG\0", "path": name} for name in table.ids],
        "tags": [np.flatnonzero(row).tolist() for row in table.values],
        "boxes": [[[0.5, 1, 2, 3]] * (row % 3) for row in range(len(table.ids))],
    }
    parquet.write_table(pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})}), path)


def _parquet_folder(table, path):
    path.mkdir()
    whole = table.wide().astype(float).reset_index()
    for part, start in enumerate(range(0, len(whole), 30)):
        whole[start : start + 30].to_parquet(path / f"train-{part:05}.parquet", index=False)


def _npy_folder(table, path):
    path.mkdir()
    for name, row in zip(table.ids, table.values, strict=True):
        np.save(path / f"{name}_attr_labels.npy", row)


def _arrow(table, path):
    import pyarrow as pa

    return pa.Table.from_pandas(table.wide().astype(float).reset_index())


def _vectors(table, write):
    return pd.DataFrame({"id": table.ids, "attributes": list(map(write, table.values.astype(int).tolist()))})


def _only_present(table, path):
    table.long().query("value == 1")[["image", "concept"]].to_csv(path, index=False)


def _open_images(table, path):
    long = table.long(("ImageID", "LabelName", "Confidence"))
    long.insert(1, "Source", "verification")
    long.to_csv(path, index=False)


_BLANK_IS_ABSENT = {"label_codes": {"blank": "absent"}}
FORMS = {
    "wide": _wide(),
    "words": _wide(present="Yes", absent="no", unknown="not available"),
    "can't tell": _wide(unknown="Can’t tell"),
    "dashes": _wide(unknown="-"),
    "CheXpert": _wide({"label_codes": {-1: "unknown", "blank": "absent"}}, present=1.0, absent=None, unknown=-1.0),
    "crosses": _wide({"label_codes": {"x": "present", "": "absent"}}, present="X", absent="", unknown="NA"),
    "survey codes": _wide({"label_codes": {"2": "absent", "9": "unknown"}}, absent=2, unknown=9),
    **{f"joined by {mark!r}": _tags(mark.join) for mark in [*"&;|,+/ -_#~", ", ", " & ", " and ", " / ", "\n"]},
    "joined by a word": _tags(" plus ".join, list_separator={"tags": "plus"}),
    "joined as in prose": _tags(lambda tags: " and ".join(filter(None, [", ".join(tags[:-1]), tags[-1]]))),
    "lines in a workbook's cell": _tags("\n".join, ".xlsx", "to_excel"),
    "Python lists": _tags(str),
    "NumPy arrays": _tags(lambda tags: str(np.array(tags))),
    "PostgreSQL arrays": _tags(lambda tags: "{" + ",".join(tags) + "}"),
    "Parquet lists": _tags(list, ".parquet", "to_parquet"),
    "Label Studio CSV": Form(".csv", _label_studio_csv, True, "tags="),
    "Label Studio JSON": Form(".json", _label_studio_json, True, "tags="),
    "long": _long(),
    "long without a header": _long(header=False, sep=" "),
    "long with other names": _long(("photo", "what", "seen"), {"long_columns": "photo,what,seen"}),
    "long in memory": Form("", lambda table, path: table.long().set_index(["image", "concept"])["value"]),
    "long, only what is present": Form(".csv", _only_present, True, options=_BLANK_IS_ABSENT),
    "Open Images": Form(".csv", _open_images),
    "vectors in a CSV": Form(".csv", lambda table, path: _vectors(table, str).to_csv(path), True, None),
    "digits in a cell": Form(
        ".csv", lambda t, path: _vectors(t, lambda v: str(np.array(v))[1:-1]).to_csv(path), True, None
    ),
    "Koh et al.": Form(".pkl", _koh, prefix=None),
    "records": Form(".json", lambda table, path: table.wide().reset_index().to_json(path, orient="records")),
    "lines": Form(".jsonl", lambda t, path: t.wide().reset_index().to_json(path, orient="records", lines=True)),
    "records in memory": Form("", lambda table, path: table.wide(True, False).reset_index().to_dict("records")),
    "Hugging Face": Form(".parquet", _hugging_face, True, "tags="),
    "Parquet folder": Form("", _parquet_folder),
    "Arrow": Form("", _arrow),
    "folder of .npy": Form("", _npy_folder, prefix=None),
    "sparse": Form("", lambda t, path: {"truth": sparse.coo_array(t.values), "ids": t.ids, "names": t.names}),
}
