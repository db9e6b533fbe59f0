"""Simulated answers to a review."""

import threading
from contextlib import contextmanager

import numpy as np
import pandas as pd
from PIL import Image


def answered(questions, truth):
    """`truth` is a DataFrame whose index holds the ids."""
    table = truth.set_axis(truth.index.astype(str))
    return questions.assign(present=[table.at[row, concept] for row, concept in questions.itertuples(index=False)])


def finish(review, truth):
    """Answers every round, and returns the report's table by concept."""
    while len(questions := review.questions()):
        review.answer(answered(questions, truth))
    return review.report().concepts.set_index("concept")


def scored_images(folder, names, strengths, rows=300):
    """Writes images whose redness tells their number. Returns their scores and their truth, indexed by file name."""
    rng, ids = np.random.default_rng(0), pd.Index([f"secret{row}.png" for row in range(rows)], name="id")
    folder.mkdir()
    for row, name in enumerate(ids):
        Image.new("RGB", (8, 8), (row % 256, 90, 90)).save(folder / name)
    truth = pd.DataFrame((rng.random((rows, len(names))) < 0.4) * 1.0, ids, names)
    return truth * strengths + rng.normal(size=truth.shape), truth


@contextmanager
def serving(app):
    """The page's address, on loopback."""
    from cbm_audit.review.server import listen

    server, address = listen(app, 0)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield address
    finally:
        server.shutdown()
