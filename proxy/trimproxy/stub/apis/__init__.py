"""The provider's side of each API that the stub plays, in a module with the name of its dialect."""

from importlib import import_module
from pkgutil import iter_modules
from typing import cast

from trimproxy.stub.serving import Serving

SERVING = {found.name: cast(Serving, import_module(f"{__name__}.{found.name}")) for found in iter_modules(__path__)}
