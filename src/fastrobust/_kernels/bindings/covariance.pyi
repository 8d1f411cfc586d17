from fastrobust._utils.types import Floats

def find_ellipsoid(
    x: Floats, by_volume: bool, h: float, seed: int, workers: int
) -> tuple[Floats, Floats] | None: ...
