"""Robust statistics on vectorised Cython kernels."""

import os
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from fastrobust._kernels.design.model import Status
from fastrobust._kernels.simd import BUILD as simd_build
from fastrobust._utils.tables import Table
from fastrobust._utils.warnings import ConvergenceWarning, RobustWarning, WeakSupportWarning
from fastrobust.losses import LQQ, Bisquare, Cauchy, Hampel, Huber, Loss, Welsch
from fastrobust.regression.fitting import fit, fit_quantiles
from fastrobust.regression.methods.adaptive import Adaptive
from fastrobust.regression.methods.base import Method
from fastrobust.regression.methods.glm import GLM
from fastrobust.regression.methods.gm import GM
from fastrobust.regression.methods.lms import LMS
from fastrobust.regression.methods.lp import Lp
from fastrobust.regression.methods.ls import LS
from fastrobust.regression.methods.lts import LTS
from fastrobust.regression.methods.m import M
from fastrobust.regression.methods.mm import MM
from fastrobust.regression.methods.modal import Modal
from fastrobust.regression.methods.quantile import Quantile
from fastrobust.regression.methods.rank import Rank
from fastrobust.regression.methods.s import S
from fastrobust.regression.methods.theil_sen import TheilSen
from fastrobust.regression.quantiles import QuantileFits
from fastrobust.regression.results.fit import Fit
from fastrobust.regression.variance import HAC
lazy from fastrobust.inference.anova import anova
lazy from fastrobust.inference.bootstrap import Bootstrap, bootstrap
lazy from fastrobust.inference.contrasts import estimate_contrasts
lazy from fastrobust.inference.drop import drop_test
lazy from fastrobust.inference.hypothesis import TestResult
lazy from fastrobust.inference.inverse_prediction import predict_inverse
lazy from fastrobust.inference.means import estimate_means
lazy from fastrobust.inference.resampling_test import resampling_test
lazy from fastrobust.inference.wald import wald_test
lazy from fastrobust.regression.absorbed.result import AbsorbedFit
lazy from fastrobust.regression.batch import Batch, fit_batch
lazy from fastrobust.regression.glm.fitting import fit_glm
lazy from fastrobust.regression.glm.result import GLMFit
lazy from fastrobust.regression.grouped.groups import GroupFits, fit_groups
lazy from fastrobust.regression.grouped.rolling import RollingFits, fit_rolling
lazy from fastrobust.regression.nonlinear.fitting import NonlinearFit, fit_nonlinear
lazy from fastrobust.regression.penalised.fitting import fit_path, fit_regularized
lazy from fastrobust.regression.penalised.results import PenalisedFit, PenalisedPath
lazy from fastrobust.regression.results.comparison import Comparison, compare
lazy from fastrobust.selection.search import Selection, select
lazy from fastrobust.selection.validation import CrossValidation, cross_validate
lazy from fastrobust.simulation import simulate

if TYPE_CHECKING:
    from fastrobust import covariance, datasets, diagnostics, mixture, simulation, smooth, stats

__version__ = "0.2.0"

# Each is imported on first use.
_SUBPACKAGES = frozenset({
    "capi", "covariance", "datasets", "diagnostics", "mixture", "numba", "plots", "simulation",
    "sklearn", "smooth", "stats",
})  # fmt: skip


def __getattr__(name: str) -> ModuleType:
    if name not in _SUBPACKAGES:
        raise AttributeError(f"module 'fastrobust' has no attribute {name!r}")
    return import_module(f"fastrobust.{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def get_include() -> str:
    """Return the include directory for `<fastrobust/fastrobust.h>` and `cimport fastrobust.capi`.

    Returns
    -------
    str
        An absolute path.

    Examples
    --------
    >>> from pathlib import Path
    >>> Path(fr.get_include(), "fastrobust", "fastrobust.h").is_file()
    True
    """
    return os.path.dirname(os.path.dirname(__file__))


__all__ = [
    "GLM",
    "GM",
    "HAC",
    "LMS",
    "LQQ",
    "LS",
    "LTS",
    "MM",
    "AbsorbedFit",
    "Adaptive",
    "Batch",
    "Bisquare",
    "Bootstrap",
    "Cauchy",
    "Comparison",
    "ConvergenceWarning",
    "CrossValidation",
    "Fit",
    "GLMFit",
    "GroupFits",
    "Hampel",
    "Huber",
    "Loss",
    "Lp",
    "M",
    "Method",
    "Modal",
    "NonlinearFit",
    "PenalisedFit",
    "PenalisedPath",
    "Quantile",
    "QuantileFits",
    "Rank",
    "RobustWarning",
    "RollingFits",
    "S",
    "Selection",
    "Status",
    "Table",
    "TestResult",
    "TheilSen",
    "WeakSupportWarning",
    "Welsch",
    "anova",
    "bootstrap",
    "compare",
    "covariance",
    "cross_validate",
    "datasets",
    "diagnostics",
    "drop_test",
    "estimate_contrasts",
    "estimate_means",
    "fit",
    "fit_batch",
    "fit_glm",
    "fit_groups",
    "fit_nonlinear",
    "fit_path",
    "fit_quantiles",
    "fit_regularized",
    "fit_rolling",
    "get_include",
    "mixture",
    "predict_inverse",
    "resampling_test",
    "select",
    "simd_build",
    "simulate",
    "simulation",
    "smooth",
    "stats",
    "wald_test",
]
