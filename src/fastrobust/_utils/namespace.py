"""Capture variables from the code that called the package."""

from collections import ChainMap
from collections.abc import Iterable
from importlib import import_module
from types import LazyImportType, ModuleType
from typing import Any

from fastrobust._utils.warnings import find_caller_frame


class Namespace(dict[str, Any]):
    """Variables by name. A module among them is pickled by its name."""

    def __reduce__(self) -> tuple[Any, ...]:
        modules = {name: v.__name__ for name, v in self.items() if isinstance(v, ModuleType)}
        return _restore_namespace, ({**self, **modules}, modules)


def _restore_namespace(variables: dict[str, Any], modules: dict[str, str]) -> Namespace:
    return Namespace(variables | {name: import_module(path) for name, path in modules.items()})


def capture_variables(names: Iterable[str]) -> Namespace:
    """Those of `names` that the first caller outside the package can see."""
    caller = find_caller_frame()[0]
    scope = ChainMap(caller.f_locals, caller.f_globals)
    found = ((name, scope[name]) for name in names if name in scope)
    return Namespace(
        {name: v.resolve() if isinstance(v, LazyImportType) else v for name, v in found}
    )
