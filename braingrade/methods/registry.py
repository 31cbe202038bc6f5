"""Find the methods. Their networks are imported only when a model is loaded."""

import pkgutil
from importlib import import_module

from braingrade import methods
from braingrade.methods.protocol import Method

DEFAULT_METHOD = "grading"


def _find_methods() -> dict[str, Method]:
    folders = (each.name for each in pkgutil.iter_modules(methods.__path__) if each.ispkg)
    packages = {name: import_module(f"{methods.__name__}.{name}") for name in folders}
    return {name: each.METHOD for name, each in packages.items() if hasattr(each, "METHOD")}


METHODS = _find_methods()
