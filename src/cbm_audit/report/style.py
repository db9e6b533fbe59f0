"""What all figures share. Colours are Okabe and Ito's, and the colour maps are safe for colour-blind readers."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from cbm_audit.report import fonts
from cbm_audit.report.outputs import MADE_BY

BLUE = "#0072B2"
ORANGE = "#E69F00"
VERMILION = "#D55E00"
GREY = "#777777"
VERDICTS = {
    "unfaithful": (VERMILION, "X"),
    "at risk": (ORANGE, "^"),
    "not measurable": (GREY, "s"),
    "faithful": (BLUE, "o"),
}
_DPI = 170
_SETTINGS: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a $ in a concept's name is a dollar sign
}


def styled() -> AbstractContextManager[None]:
    return matplotlib.rc_context(_SETTINGS | {"font.family": list(fonts.families())})


def _cut(name: object, limit: int) -> str:
    """In the middle, since names tend to differ at their ends."""
    text, end = " ".join(str(name).split()), limit // 2
    return text if len(text) <= limit else f"{text[: limit - end - 1]}…{text[-end:]}"


def short(name: object, limit: int = 36) -> str:
    """One name, for a title. A letter that no font has is given by its code point."""
    return "".join(letter if fonts.can_draw(letter) else f"<U+{ord(letter):04X}>" for letter in _cut(name, limit))


def tick_labels(names: Iterable[object], numbers: Iterable[int] | None = None, limit: int = 36) -> list[str]:
    """Labels that differ, and can be drawn. Where a name's own won't do, it gets its row's number, counted from 1."""
    texts = [_cut(name, limit) for name in names]
    uses, labels = Counter(texts), []
    for text, number in zip(texts, range(len(texts)) if numbers is None else numbers, strict=True):
        if not fonts.can_draw(text):
            labels.append(f"(row {number + 1})")
        else:
            labels.append(text if uses[text] == 1 else f"{text} (row {number + 1})")
    return labels


@contextmanager
def _laid_out(figure: Figure) -> Iterator[None]:
    """Lay the figure out once. Left to `savefig`, that is repeated for each file, along with a trial drawing."""
    if engine := figure.get_layout_engine():
        figure.set_dpi(_DPI)
        engine.execute(figure)
    with matplotlib.rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
        yield


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with _laid_out(figure):
        figure.savefig(buffer, format="png", dpi=_DPI, metadata={"Software": MADE_BY})
    return buffer.getvalue()


def save(figure: Figure, folder: Path, name: str) -> bytes:
    """As PNG and as a vector PDF. Returns the PNG, so that a page needn't draw it again."""
    picture = png(figure)
    (folder / f"{name}.png").write_bytes(picture)
    with _laid_out(figure):
        figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None, "Creator": MADE_BY})
    return picture
