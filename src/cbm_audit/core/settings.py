"""What the settings of every kind are made of: the base class, and checked field types."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from cbm_audit.core.thresholds import parse_rule


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
    # Keys that name other entries of the config, and what those must be: {"source": "dataset"}.
    refers_to: ClassVar[dict[str, str]] = {}

    def without(self, *keys: str) -> Self:
        """With those keys at their defaults, for a job whose result doesn't depend on them."""
        fields = type(self).model_fields
        defaults = {key: fields[key].get_default(call_default_factory=True) for key in keys if key in fields}
        return self.model_copy(update=defaults)


def _find(path: Path, folders: list[Path]) -> Path | None:
    """Relative paths start at the working directory, or failing that beside the config file."""
    candidates = [folder / path.expanduser() for folder in folders]
    return next((candidate for candidate in candidates if candidate.exists()), None)


def _existing(path: Path, info: ValidationInfo) -> Path:
    if info.context is None:  # a job reading back settings that were checked before it started
        return path
    if (found := _find(path, info.context["folders"])) is None:
        raise ValueError(f"{path} doesn't exist. Relative paths start at {Path.cwd()}, or beside the config file")
    return found


def _folder_or_name(name: str | Path, info: ValidationInfo) -> str | Path:
    found = _find(Path(name), info.context["folders"] if info.context else [Path()])
    return found if found and found.is_dir() else str(name)


def _name(text: str) -> str:
    if not text or not text.isascii() or not text.replace("_", "a").replace("-", "a").isalnum() or text[0] == "-":
        raise ValueError(f"{text!r} can't be a name, since names become file names. Use letters, digits, _ and -")
    return text


def _template(text: str) -> str:
    if "{concept}" not in text:
        raise ValueError(f"{text!r} must contain {{concept}}")
    return text


def _threshold(value: Any) -> Any:
    parse_rule(value)
    return value


def _distinct(values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise ValueError(f"{values} lists a value twice")
    return values


Distinct = AfterValidator(_distinct)
Name = Annotated[str, AfterValidator(_name)]
Names = Annotated[list[Name], Distinct]
Count = Annotated[int, Field(ge=1, strict=True)]
Seed = Annotated[int, Field(ge=0, lt=2**32, strict=True)]
Share = Annotated[float, Field(ge=0, le=1, strict=True)]
Positive = Annotated[float, Field(gt=0)]
LocalPath = Annotated[Path, AfterValidator(_existing)]
Precision = Literal["float32", "bfloat16", "float16", "auto"]
Negatives = Literal["auxiliary", "target"]
Url = Annotated[str, Field(pattern=r"^https?://")]
ModelName = Annotated[str | Path, Field(union_mode="left_to_right"), AfterValidator(_folder_or_name)]
Template = Annotated[str, AfterValidator(_template)]
Threshold = Annotated[float | str, BeforeValidator(_threshold)]
DEVICES = r"^(auto|cpu|mps|cuda(:\d+)?)$"
