"""What every kind of dataset has."""

from abc import abstractmethod
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field

from cbm_audit.core.settings import LocalPath, Section
from cbm_audit.datasets.annotations import Annotations
from cbm_audit.inputs.images import list_images


class Dataset(Section):
    test_share: Annotated[float, Field(gt=0, lt=1)] = 0.3
    concept_map: dict[str, str | list[str]] = Field(default_factory=dict)

    @abstractmethod
    def annotate(self, unpacked: Path | None) -> Annotations:
        """`unpacked` is the folder that its archive went into, if it came as one."""

    def download(self) -> tuple[str, str | None] | None:
        """The URL and MD5 sum of its archive, if that has to be fetched."""
        return None

    def location(self) -> Path | None:
        """The user's folder or archive of its images."""
        return None

    def beside(self) -> Path | None:
        """A file that it reads although the config doesn't name it."""
        return None


class ImageFiles(Dataset):
    """Image files in a folder or archive. Which files those are depends on the kind alone, not on its settings."""

    path: LocalPath

    listing: ClassVar[str | None] = None  # the file that lists the images

    def location(self) -> Path:
        return self.path

    @classmethod
    def root(cls, folder: Path, *, unpacked: bool) -> Path:
        """The folder that ids start from. An archive may wrap everything in one more."""
        entries = [entry for entry in folder.iterdir() if entry.name != "__MACOSX" and not entry.name.startswith(".")]
        return entries[0] if unpacked and len(entries) == 1 and entries[0].is_dir() else folder

    @classmethod
    def image_files(cls, root: Path) -> list[str]:
        return list_images(root)

    def ids(self, unpacked: Path | None) -> list[str]:
        return self.image_files(self.root(unpacked or self.path, unpacked=unpacked is not None))
