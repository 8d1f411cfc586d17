"""The vectorised loops. Importing this package selects the widest build that the CPU can run."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

from fastrobust._kernels.runtime.cpu import list_supported_builds

AVAILABLE_BUILDS = [
    name for name in list_supported_builds() if find_spec(f"{__name__}.loops_{name}")
]
BUILD = os.environ.get("FASTROBUST_SIMD") or AVAILABLE_BUILDS[-1]
if BUILD not in AVAILABLE_BUILDS:
    raise ImportError(
        f"FASTROBUST_SIMD={BUILD!r} cannot run on this machine; choose from {AVAILABLE_BUILDS}."
    )

# The other kernels cimport the plain names.
for _name in "loops", "smoothing_loops", "inference_loops", "penalty_loops", "glm_loops":
    globals()[_name] = sys.modules[f"{__name__}.{_name}"] = import_module(
        f"{__name__}.{_name}_{BUILD}"
    )
