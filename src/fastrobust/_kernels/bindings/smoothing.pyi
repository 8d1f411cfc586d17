from fastrobust._kernels.smoothing.local import Detail, Kernel
from fastrobust._utils.types import Floats, Indices

def fit_points(
    x: Floats,
    y: Floats | None,
    counts: Floats | None,
    at: Floats,
    bandwidths: Floats,
    kernel: Kernel,
    workers: int,
    error_bandwidths: Floats | None = ...,
    degree: int = ...,
    derivative: int = ...,
    reduces_degree: bool = ...,
    detail: Detail = ...,
) -> Floats: ...
def widen_bandwidths(
    x: Floats, at: Floats, bandwidth: float, mass: float, distinct_count: int, kernel: Kernel
) -> Floats: ...
def find_neighbour_distances(x: Floats, at: Floats, rank: int) -> Floats: ...
def fit_points_by_running_sums(
    x: Floats,
    y: Floats,
    weights: Floats,
    at: Floats,
    bandwidths: Floats,
    neighbour_count: int,
    degree: int,
    min_spread: float,
    workers: int,
) -> Floats: ...
def compute_robustness_weights(r: Floats, cutoff: float) -> Floats: ...
def fit_points_by_series(
    x: Floats,
    y: Floats,
    centre: float,
    unit: float,
    at: Floats,
    low: float,
    high: float,
    bandwidth: float,
    degree: int,
    derivative: int,
) -> Floats: ...
def select_error_bandwidth(r: Floats, scale: float, p: float) -> float: ...
def bin_values(
    x: Floats, weights: Floats | None, start: float, spacing: float, n_bins: int
) -> Floats: ...
def find_range(x: Floats) -> tuple[float, float]: ...
def copy_with_range(x: Floats, copy: Floats) -> tuple[float, float]: ...
def drop_zero_weights(x: Floats, weights: Floats) -> int: ...
def sum_moments(
    x: Floats, weights: Floats | None, centre: float, unit: float
) -> tuple[float, float, float]: ...
def sum_weights_below(x: Floats, weights: Floats, bound: float) -> float: ...
def partition_by_weight(x: Floats, weights: Floats, target: float) -> int: ...
def find_rows(x: Floats, low: float, high: float, inside: bool) -> Indices: ...
def compute_quantile(x: Floats, fraction: float) -> float: ...
