from typing import Any

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.runtime.thread_context import ThreadContext
from fastrobust._utils.types import Floats, Indices

class Replicates:
    def __init__(
        self,
        config: MethodConfig,
        x: Floats,
        weights: Floats | None,
        counts: Floats | None,
        intercept: bool,
        seed: int,
        thread_context: ThreadContext | None,
        resampling: bool = False,
    ) -> None: ...
    def fit_each(
        self,
        y: Floats,
        scales: Floats | None,
        starts: Floats | None,
        with_rows: bool,
        with_initial: bool,
    ) -> tuple[dict[str, Any], dict[str, Any] | None]: ...
    def resample_pairs(
        self,
        y: Floats,
        codes: Indices | None,
        n_clusters: int,
        n_draws: int,
        start: Floats | None,
        tallied: Floats | None,
        seed: int,
        first: int,
        count: int,
    ) -> dict[str, Any]: ...

def draw_responses(
    base: Floats,
    spread: Floats,
    pool: Floats | None,
    two_points: tuple[float, float, float],
    codes: Indices | None,
    n_clusters: int,
    seed: int,
    first: int,
    count: int,
) -> Floats: ...
