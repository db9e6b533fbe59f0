"""Every method."""

from typing import Annotated

from pydantic import Field

from cbm_audit.training.build import Build
from cbm_audit.training.lfcbm import Lfcbm
from cbm_audit.training.pcbm import Pcbm
from cbm_audit.training.pcbm_text import TextPcbm
from cbm_audit.training.vlgcbm import Vlgcbm

AnyMethod = Annotated[Pcbm | TextPcbm | Lfcbm | Vlgcbm | Build, Field(discriminator="method")]
