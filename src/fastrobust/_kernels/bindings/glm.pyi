from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.primitives.families import Link
from fastrobust._utils.types import Floats
from fastrobust.regression.data import RegressionData
from fastrobust.regression.results.fit import Fit

def invert_link(link: Link, eta: Floats) -> Floats: ...
def describe_rows(
    config: MethodConfig, sample: RegressionData, fit: Fit
) -> tuple[Floats, Floats]: ...
