"""What a frozen backbone makes of a video: the kinds, where they are kept, and how they load."""

import importlib
import sys
from types import ModuleType
from typing import Any


class _CallablePackage(ModuleType):
    """Importing this package rebinds the name of the public function `vcl.features`."""

    @property
    def __wrapped__(self) -> Any:
        return importlib.import_module("vcl.api.features").features

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.__wrapped__(*arguments, **options)


sys.modules[__name__].__class__ = _CallablePackage
