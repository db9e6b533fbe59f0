"""HTML from templates. Autoescaping keeps users' text as text."""

import io
import platform
from importlib import metadata
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from PIL import Image

from cbm_audit import __version__
from cbm_audit.report.style import data_uri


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
    if isinstance(value, float):
        return (
            f"{value:.1e}"
            if 0 < abs(value) < 0.0005
            else f"{value:.0f}"
            if abs(value) > 1 and value.is_integer()
            else f"{value:.3f}"
        )
    return str(value)


def _with_code(text: str) -> Markup:
    """Sets what stands between backticks as code. Everything stays escaped."""
    parts = text.split("`")
    return Markup().join(Markup("<code>{}</code>").format(part) if odd % 2 else part for odd, part in enumerate(parts))


def jpeg_uri(image: Image.Image) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=80)
    return data_uri(buffer.getvalue(), "jpeg")


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("cbm_audit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["cell"] = _cell
    environment.filters["code"] = _with_code
    environment.tests["missing"] = _is_missing
    return environment.get_template(template).render(**values)
