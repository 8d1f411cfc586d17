from fastrobust._kernels.design.model import EstimatorKind
from fastrobust._kernels.primitives.families import Family, GLMEquations, Link
from fastrobust._kernels.primitives.loss_functions import LossComponent
from fastrobust._utils.types import Floats
from fastrobust.losses import LossParameters
from fastrobust.regression.methods.base import ScaleParameters
from fastrobust.regression.methods.scale_adaptation import ScaleAdaptation

class MethodConfig:
    def __init__(
        self,
        estimator: EstimatorKind,
        *,
        loss: LossParameters | None = ...,
        scale: ScaleParameters | None = ...,
        max_iter: int = ...,
        h: float = ...,
        fraction: float = ...,
        reweight: bool = ...,
        schweppe: bool = ...,
        tau: float = ...,
        power: float = ...,
        bandwidth: float = ...,
        pilot: EstimatorKind = ...,
        seeks_mode: bool = ...,
        family: Family = ...,
        link: Link = ...,
        equations: GLMEquations = ...,
        scale_loss: LossParameters | None = ...,
        adaptation: ScaleAdaptation | None = ...,
    ) -> None: ...
    def resolve_coverage(self, n: float, p: int) -> int: ...
    def estimate_seconds(self, n: int, p: int) -> float: ...
    def compute_scale(self, r: Floats, p: int) -> float: ...

def describe_loss(loss: LossParameters) -> dict[str, bool]: ...
def evaluate_loss(loss: LossParameters, component: LossComponent, u: Floats) -> Floats: ...
def snapshot[Array: Floats | None](array: Array) -> Array: ...
