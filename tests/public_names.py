"""The public functions and classes, for the tests of their documentation."""

import importlib
import inspect
from pathlib import Path

import fastrobust as fr


def list_public_objects():
    """Each function and class in the `__all__` of a package, by its qualified name."""
    subpackages = Path(fr.__file__).parent.glob("[!_]*/__init__.py")
    names = ["fastrobust", *(f"fastrobust.{path.parent.name}" for path in subpackages)]
    return {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in map(importlib.import_module, names)
        for name in getattr(module, "__all__", [])
        if callable(getattr(module, name))
    }


def list_public_methods():
    """Each method that the package defines on those classes, by its qualified name."""
    return {
        f"{name}.{method_name}": method
        for name, item in list_public_objects().items()
        if inspect.isclass(item)
        for method_name, method in inspect.getmembers(item, inspect.isroutine)
        if not method_name.startswith("_")
        and (inspect.isfunction(method) or inspect.ismethod(method))
        and method.__module__.startswith("fastrobust")
    }
