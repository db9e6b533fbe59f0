"""Every kind of dataset."""

from typing import Annotated, get_args

from pydantic import Field

from cbm_audit.datasets.arrays import Arrays
from cbm_audit.datasets.broden import Broden
from cbm_audit.datasets.cifar import Cifar
from cbm_audit.datasets.concept_folders import ConceptFolders
from cbm_audit.datasets.cub import Cub
from cbm_audit.datasets.dataset import ImageFiles
from cbm_audit.datasets.elements import Elements
from cbm_audit.datasets.folder import Folder

_Kinds = Elements | Folder | Cifar | Cub | Broden | ConceptFolders | Arrays
AnyDataset = Annotated[_Kinds, Field(discriminator="kind")]


def image_files_kind(name: str) -> type[ImageFiles]:
    return next(kind for kind in get_args(_Kinds) if name in get_args(kind.model_fields["kind"].annotation))
