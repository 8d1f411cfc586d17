from typing import Any, type_check_only

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.inference.request import CovarianceKind
from fastrobust._kernels.runtime.thread_context import ThreadContext
from fastrobust._utils.types import Floats, Indices
from fastrobust.regression.data import RegressionData

@type_check_only
class Covariance:
    status: int
    factor: Floats
    stderr: Floats
    df: Floats
    mean_slope: Floats
    psi_variance: Floats
    psi: Floats

def estimate_covariance(
    config: MethodConfig,
    sample: RegressionData,
    fits: Any,
    initial: Any,
    kind: CovarianceKind,
    with_rows: bool,
    thread_context: ThreadContext | None,
    clusterings: tuple[tuple[Indices, int], ...] = ...,
    lags: int = ...,
    contrasts: Floats | None = ...,
    is_joint: bool = ...,
    with_psi: bool = ...,
) -> Covariance: ...
def whiten_design(
    config: MethodConfig, sample: RegressionData, weights: Floats | None, with_design: bool
) -> tuple[Floats, Floats, Floats]: ...
