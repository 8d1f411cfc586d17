from typing import Any

from fastrobust._utils.types import Floats
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.base import Method
from fastrobust.regression.results.fit import Fit

def fit_sample(
    sample: RegressionData,
    method: Method,
    seed: int,
    workers: int | None,
    *,
    start: Floats | None = None,
    copy: bool = False,
    warn: bool = False,
) -> Fit: ...
def fit_plain_arrays(
    X: Any,
    y: Any,
    method: str | Method,
    intercept: bool,
    missing: Any,
    cov: Any,
    rng: Any,
    workers: int | None,
) -> Fit | None: ...
