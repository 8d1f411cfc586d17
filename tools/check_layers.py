"""Check that imports and cimports point only downward, and that none form a cycle."""

import ast
import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "src" / "fastrobust"
# Lowest first. A module belongs to the entry that is its longest prefix.
LAYERS = [
    {"_kernels.runtime"},
    {"_kernels.primitives"},
    {"_kernels.simd"},
    {"_kernels.statistics"},
    {"_kernels.design"},
    {"_kernels.solvers"},
    {"_kernels.search"},
    {"_kernels.covariance", "_kernels.inference", "_kernels.glm"},
    {"_kernels.regression"},
    {"_kernels.penalty", "_kernels.smoothing", "_kernels.mixture"},
    {"_kernels.bindings", "_kernels.__init__"},
    {"_utils", "datasets"},
    {"losses", "formula"},
    {"stats", "covariance"},
    {"regression"},
    {"capi"},
    {"numba"},
    {"inference", "simulation", "diagnostics", "selection", "smooth", "mixture"},
    {"plots", "sklearn"},
    {"__init__"},
]


def get_layer(module: str) -> int:
    prefix = module
    while prefix:
        for index, members in enumerate(LAYERS):
            if prefix in members:
                return index
        prefix = prefix.rpartition(".")[0]
    raise SystemExit(f"{module} is in no layer; add it to {Path(__file__).name}")


def list_imports(path: Path) -> Iterator[str]:
    """What is imported at load time. Lazy imports wait for their first use."""
    if path.suffix != ".py":
        found = re.findall(r"^from (fastrobust\S*) c?import \(?\s*(\w+)", path.read_text(), re.M)
        yield from (f"{module}.{name}" for module, name in found)
        return
    for node in ast.parse(path.read_text()).body:
        if isinstance(node, ast.ImportFrom) and not node.is_lazy:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import) and not node.is_lazy:
            yield from (alias.name for alias in node.names)


def main() -> int:
    graph: dict[str, set[str]] = {}
    violations = []
    for path in PACKAGE.rglob("*"):
        if path.suffix not in (".py", ".pyx", ".pxd"):
            continue
        module = ".".join(path.relative_to(PACKAGE).with_suffix("").parts)
        for target in list_imports(path):
            if target.startswith("fastrobust."):
                target = target.removeprefix("fastrobust.")
                if get_layer(target) > get_layer(module):
                    violations.append(f"{module} imports {target}, which is above it")
                if path.suffix != ".pxd":
                    graph.setdefault(module, set()).add(target.rpartition(".")[0] or target)
    graphlib.TopologicalSorter(graph).prepare()
    print(*violations or ["The import layers hold."], sep="\n")
    return bool(violations)


if __name__ == "__main__":
    sys.exit(main())
