"""The estimators that have a penalised form."""

from fastrobust._kernels.bindings.penalty import describe_method
from fastrobust._kernels.design.model import EstimatorKind
from fastrobust.regression.data import RegressionData
from fastrobust.regression.penalised.high_breakdown import LTSTracer, MMTracer
from fastrobust.regression.penalised.tracers import MTracer, Options, QuantileTracer, Tracer

TRACERS: dict[EstimatorKind, type[Tracer]] = {
    EstimatorKind.LS: Tracer,
    EstimatorKind.M: MTracer,
    EstimatorKind.QUANTILE: QuantileTracer,
    EstimatorKind.LTS: LTSTracer,
    EstimatorKind.MM: MMTracer,
}


def create_tracer(rows: RegressionData, options: Options) -> Tracer:
    kind = describe_method(options.method._config)["estimator"]
    if kind not in TRACERS:
        raise ValueError(
            f"method={options.method!r} has no penalised form. Use LS, M, Quantile, LTS or MM "
            "with an S scale, or fr.fit for a fit without a penalty."
        )
    return TRACERS[kind](rows, options)
