"""The fonts of figures, and which letters they have."""

import io
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib import font_manager

from cbm_audit.storage.atomic import write_bytes

_OWN, _LATIN = "DejaVu Sans", "DejaVu Sans Latin"
# Those of these that are installed draw the letters that matplotlib's own font lacks.
_FALLBACKS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Micro Hei", "Droid Sans Fallback"),
    *("Arial Unicode MS", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
)


def _latin_part() -> Path:
    """Of matplotlib's font, kept in its cache. Embedding from the whole font takes most of a PDF's time."""
    file = Path(matplotlib.get_cachedir()) / f"cbm-audit-latin-{matplotlib.__version__}.ttf"
    if not file.exists():
        from fontTools import subset  # slow to import

        options = subset.Options(layout_features=[])
        options.drop_tables += ["FFTM", "MATH"]
        subsetter, buffer = subset.Subsetter(options), io.BytesIO()
        subsetter.populate(unicodes=[*range(256), ord("\N{MINUS SIGN}"), ord("…")])
        with subset.load_font(str(font_manager.findfont(_OWN)), options) as font:
            subsetter.subset(font)
            font.save(buffer)
        write_bytes(file, buffer.getvalue())
    return file


@cache
def families() -> tuple[str, ...]:
    """Each letter is drawn in the first of these that has it."""
    font_manager.fontManager.ttflist.append(
        font_manager.FontEntry(fname=str(_latin_part()), name=_LATIN, size="scalable")
    )
    installed = set(font_manager.get_font_names())
    return (_LATIN, _OWN, *(name for name in _FALLBACKS if name in installed))


def can_draw(text: str) -> bool:
    fonts = [
        font_manager.get_font(font_manager.findfont(font_manager.FontProperties(family=[name]))) for name in families()
    ]
    return all(any(font.get_char_index(ord(letter)) for font in fonts) for letter in text)
