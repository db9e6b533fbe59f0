"""A user's own function, by its name."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from cbm_audit.core.errors import InputError, first_line


def imported(option: str, name: str) -> Any:
    """Return what MODULE:FUNCTION names."""
    module, _, function = name.rpartition(":")
    if not module or not function:
        raise InputError(f"{option} got {name!r}. Write MODULE:FUNCTION, as in my_model:score.")
    file = Path(module)
    is_file = file.suffix == ".py"
    sys.path.insert(0, str(file.parent.absolute() if is_file else Path.cwd()))
    try:
        return getattr(import_module(file.stem if is_file else module), function)
    except Exception as error:  # the user's module can fail in any way
        raise InputError(
            f"{option} {name}: can't be imported ({first_line(error)}). Run this in the folder that holds the module."
        ) from error
