"""Imports a library that only one of the package's extras installs."""

import importlib
from types import ModuleType

from data.errors import PipelineError


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except (ImportError, RuntimeError) as error:  # A mismatched torchvision raises the second.
        raise PipelineError(
            f"{module} cannot be imported ({error}). Install the '{extra}' extra: in this "
            f"package's clone, run pip install '.[{extra}]'"
        ) from error
