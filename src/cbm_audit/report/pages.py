"""HTML from templates. Autoescaping keeps users' text as text."""

import base64
import io
import platform
from functools import cache
from importlib import metadata
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from PIL import Image

from cbm_audit import __version__
from cbm_audit.report import glossary, terms, wording


def versions() -> dict[str, str]:
    found = {"cbm-audit": __version__, "python": platform.python_version()}
    return found | {name: metadata.version(name) for name in ("numpy", "scipy", "scikit-learn", "pandas")}


def _is_missing(value: Any) -> bool:
    return bool(pd.isna(value))


def _cell(value: Any) -> str:
    if _is_missing(value):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if 0 < abs(value) < 0.0005:
        return f"{value:.1e}"
    return f"{value:.0f}" if abs(value) > 1 and value.is_integer() else f"{value:.3f}"


def _with_code(text: str) -> Markup:
    """Sets what stands between backticks as code. Everything stays escaped."""
    parts = text.split("`")
    return Markup().join(Markup("<code>{}</code>").format(part) if odd % 2 else part for odd, part in enumerate(parts))


def _read_alike(columns: list[dict[str, Any]]) -> dict[tuple[int, ...], list[str]]:
    """The names of a table's columns by their counts, so that thousands of units take one line."""
    alike: dict[tuple[int, ...], list[str]] = {}
    for column in columns:
        counts = tuple(column[word] for word in ("present", "absent", "scored", "unknown"))
        alike.setdefault(counts, []).append(column["name"])
    return alike


def _with_glossary(body: Markup) -> Markup:
    """Fill the place that a page keeps for the terms that it doesn't define itself."""
    parts: Any = _environment().get_template("parts.html").module
    return body.replace(Markup("<!-- glossary -->"), parts.terms(glossary.undefined_on(body).items()))


def data_uri(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def jpeg_uri(image: Image.Image) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=80)
    return data_uri(buffer.getvalue(), "jpeg")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("cbm_audit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "cell": _cell,
        "code": _with_code,
        "counted": wording.counted,
        "cause_label": terms.cause_label,
        "read_alike": _read_alike,
        "with_glossary": _with_glossary,
        "rank": wording.ORDER.index,
    }
    environment.tests["missing"] = _is_missing
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)
