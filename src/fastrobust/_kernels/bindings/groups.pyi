from typing import Any

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.inference.request import CovarianceKind
from fastrobust._kernels.runtime.thread_context import ThreadContext
from fastrobust._utils.types import Indices, Mask
from fastrobust.regression.data import RegressionData

def sort_by_code(codes: Indices, group_count: int) -> tuple[Indices | None, Indices]: ...

class SegmentFitter:
    def __init__(
        self,
        config: MethodConfig,
        sample: RegressionData,
        seed: int,
        kind: CovarianceKind,
        with_initial: bool,
        is_level: Mask | None,
        thread_context: ThreadContext | None,
    ) -> None: ...
    def fit_segments(
        self,
        starts: Indices,
        stops: Indices,
        lags: Indices,
        restart_period: int,
        with_rows: bool,
    ) -> dict[str, Any]: ...
