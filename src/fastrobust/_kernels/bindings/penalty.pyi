from typing import Any

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.runtime.thread_context import ThreadContext
from fastrobust._utils.types import Floats

def create_dense_design(n: int, p: int) -> Floats: ...
def describe_method(config: MethodConfig) -> dict[str, Any]: ...
def measure_columns(design: Any, counts: Floats | None, is_centred: bool) -> Floats: ...

class PenalisedSolver:
    coef: Floats
    residuals: Floats
    multipliers: Floats
    def __init__(
        self,
        design: Any,
        y: Floats,
        counts: Floats | None,
        factors: Floats,
        features: Floats | None = None,
    ) -> None: ...
    def solve(
        self,
        config: MethodConfig,
        l1: float,
        l2: float,
        scale: float,
        tolerance: float,
        context: ThreadContext | None,
        is_long: bool,
        start: Floats | None = None,
        seed: int | None = None,
        df_cost: float = 0,
    ) -> tuple[float, float, bool]: ...
    def count_parameters(self) -> float: ...
    def estimate_scale(self, config: MethodConfig) -> float: ...
