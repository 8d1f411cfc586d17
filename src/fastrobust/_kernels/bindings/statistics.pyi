from fastrobust._kernels.statistics.univariate import StatisticKind
from fastrobust._utils.types import Floats
from fastrobust.losses import LossParameters

class CompiledStatistic:
    def __init__(
        self,
        kind: StatisticKind,
        *,
        loss: LossParameters | None = ...,
        breakdown: float = ...,
        trim: float = ...,
        weights: Floats | None = ...,
    ) -> None: ...
    def evaluate_rows(self, x: Floats) -> tuple[Floats, bool]: ...

def compute_trimmed_summary(x: Floats, trim: float) -> tuple[float, float, float, float]: ...
def compute_running_statistics(x: Floats, half_width: int) -> tuple[Floats, Floats]: ...
