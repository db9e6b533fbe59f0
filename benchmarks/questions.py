"""Ten questions to SmolVLM in one pass, against one pass a question."""

import numpy as np
import pandas as pd
import torch
from PIL import Image

from benchmarks.harness import Result, alone, timed
from cbm_audit.datasets import elements
from cbm_audit.vision.labellers.questions import QuestionAnswerer


def _ask(together: bool) -> Result:
    labeller = QuestionAnswerer("HuggingFaceTB/SmolVLM-256M-Instruct")
    images = [Image.fromarray(elements.render(elements.scene("task", 0, index), 256)) for index in range(2)]
    questions = [f"Is the concept '{name}' present in this image? Answer Yes or No." for name in elements.CONCEPTS]
    with torch.inference_mode():
        score = labeller.scorer(questions)  # also warms up
        seconds, answers = timed(
            lambda: (
                score(images)
                if together
                else torch.stack([labeller.ask_one_by_one(image, questions) for image in images])
            )
        )
    return {
        "work": "ours" if together else "one pass a question",
        "seconds_per_image": seconds / len(images),
        "answers": answers.numpy(),
    }


def run() -> pd.DataFrame:
    theirs, ours = alone(_ask, False), alone(_ask, True)
    ours["largest_difference"] = np.abs(theirs.pop("answers") - ours.pop("answers")).max()
    return pd.DataFrame([theirs, ours | {"ratio": theirs["seconds_per_image"] / ours["seconds_per_image"]}])
