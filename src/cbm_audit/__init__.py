"""Tells you, concept by concept, whether a post-hoc concept bottleneck model means what it says.

The names in `__init__.pyi` are the public interface. Every submodule is private.
"""

import lazy_loader

__version__ = "0.3.0"

# Each name is loaded on first use, so that a command or a workflow job imports only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
