"""Every kind of backbone."""

from typing import Annotated

from pydantic import Field

from cbm_audit.vision.backbones.convnet import ConvNet
from cbm_audit.vision.backbones.custom import Custom
from cbm_audit.vision.backbones.dinov3 import Dinov3
from cbm_audit.vision.backbones.open_clip import OpenClip
from cbm_audit.vision.backbones.timm import Timm
from cbm_audit.vision.backbones.transformers import Transformers

AnyBackbone = Annotated[ConvNet | Timm | Transformers | OpenClip | Dinov3 | Custom, Field(discriminator="kind")]
