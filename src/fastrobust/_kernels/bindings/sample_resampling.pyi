from fastrobust._kernels.bindings.statistics import CompiledStatistic
from fastrobust._kernels.statistics.correlation import CorrelationKind
from fastrobust._utils.types import Floats, Indices

def resample_statistics(
    statistics: list[CompiledStatistic],
    sorted_x: Floats,
    ranks: Indices,
    seed: int,
    first: int,
    count: int,
) -> Floats: ...
def compute_pooled_variance(sorted_x: Floats, weights: Floats, tail: float) -> float: ...
def resample_pooled_variance(
    sorted_x: Floats,
    weights: Floats,
    tail: float,
    ranks: Indices,
    sizes: Indices,
    seed: int,
    first: int,
    count: int,
) -> Floats: ...
def resample_pairs(
    x: Floats, y: Floats, permute: bool, seed: int, first: int, count: int
) -> Floats: ...
def correlate_pairs(kind: CorrelationKind, fraction: float, pairs: Floats) -> Floats: ...
