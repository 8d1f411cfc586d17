from fastrobust._utils.types import Floats

def find_weak_levels(
    x: Floats,
    residuals: Floats,
    robust_weights: Floats,
    weights: Floats | None,
    counts: Floats | None,
    cutoff: float,
) -> list[tuple[int, float, float]]: ...
