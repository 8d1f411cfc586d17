from typing import Any

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.inference.request import CovarianceKind
from fastrobust._utils.types import Floats, Indices

class MethodDescription:
    estimator: int
    max_iter: int
    fixed_scale: float | None
    rejects_rows: bool

class LoadedColumns:
    status: int
    dependence: Floats  # only if the status is an error; the others only if it is not
    columns: Floats
    transform: Floats
    sqrt_weights: Floats | None
    counts: Floats | None
    response_unit: float
    weight_unit: float
    is_response_clipped: bool

class Scores:
    psi: Floats
    slopes: Floats
    known_spread: float
    inflation: float
    psi_variance: float
    pooled_spread: float

class WhitenedColumns:
    def __init__(
        self, columns: Floats, n: int, weights: Floats | None, counts: Floats | None, m: int
    ) -> None: ...
    def compute_row_df(self, vectors: Floats, is_joint: bool, factors: Floats) -> Floats: ...
    def compute_cluster_df(
        self, vectors: Floats, is_joint: bool, codes: Indices, count: int, is_bias_reduced: bool
    ) -> Floats: ...
    def compute_hac_meat(self, psi: Floats, lags: int) -> Floats: ...

def describe_method(config: MethodConfig) -> MethodDescription: ...
def allocate_columns(column_count: int, row_count: int) -> Floats: ...
def load_columns(
    config: MethodConfig, x: Floats, y: Floats, weights: Floats | None, counts: Floats | None
) -> LoadedColumns: ...
def compute_gram(design: Any, r: Floats, weights: Floats) -> Floats: ...
def factor_cholesky(gram: Floats) -> int: ...
def select_level_quantiles(levels: Any, values: Floats, tau: float) -> Floats: ...
def search_levels(levels: Any, values: Floats, config: MethodConfig, scale: float) -> Floats: ...
def compute_scale(design: Any, config: MethodConfig, residuals: Floats, guess: float) -> float: ...
def solve_equations(
    design: Any,
    config: MethodConfig,
    start: Any,
    fixed_scale: float | None,
    max_iter: int,
    tolerance: float,
) -> tuple[Floats, Floats, Floats, float, int, bool]: ...
def compute_scores(
    design: Any,
    config: MethodConfig,
    kind: CovarianceKind,
    u: Floats,
    weights: Floats | None,
    distances: Floats | None,
) -> Scores: ...
def compute_variance_factors(distances: Floats, weights: Floats | None) -> Floats: ...
def multiply_secondary_hat(hat: Any, v: Floats) -> Floats: ...
