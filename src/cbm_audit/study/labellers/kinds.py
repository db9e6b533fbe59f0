"""Every kind of labeller."""

from typing import Annotated

from pydantic import Field

from cbm_audit.study.labellers.file import FileLabeller
from cbm_audit.training.flips import Flips
from cbm_audit.vision.labellers.embeddings import Dinov3Settings, OpenClipSettings, TransformersSettings
from cbm_audit.vision.labellers.grounding_dino import GroundingDinoSettings
from cbm_audit.vision.labellers.owlvit import OwlViTSettings
from cbm_audit.vision.labellers.questions import QuestionSettings

_Similarities = TransformersSettings | OpenClipSettings | Dinov3Settings
_Networks = _Similarities | OwlViTSettings | GroundingDinoSettings | QuestionSettings
NetworkLabeller = Annotated[_Networks, Field(discriminator="kind")]
AnyLabeller = Annotated[_Networks | FileLabeller | Flips, Field(discriminator="kind")]
