"""Bindings for losses and methods. Arrays must be aligned float64, and vectors contiguous."""

cimport numpy as cnp

from fastrobust._kernels.bindings.arrays cimport copy_read_only, create_vector, get_data
from fastrobust._kernels.design.model cimport (
    FIXED, LS, Data, EstimatorKind, Scale, ScaleAdaptation, create_scale,
)
from fastrobust._kernels.primitives.families cimport (
    BINOMIAL, LIKELIHOOD, LOGIT, Family, GLMEquations, Link,
)
from fastrobust._kernels.primitives.loss_functions cimport HUBER, LossComponent, get_loss_traits
from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.regression.coverage cimport resolve_coverage
from fastrobust._kernels.regression.linear cimport estimate_fit_seconds
from fastrobust._kernels.regression.registry cimport is_registered
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, create_workspace
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.equations cimport update_scale

from fastrobust._kernels.primitives import loss_functions

cnp.import_array()

cdef frozenset LOSS_KINDS = frozenset(loss_functions.LossKind)


cdef Loss convert_loss(object loss) except *:
    """The struct for a `LossParameters`."""
    if loss.kind not in LOSS_KINDS:
        raise ValueError(f"loss.kind must be one of {set(LOSS_KINDS)}; got {loss.kind!r}.")
    return Loss(
        kind=loss.kind, tuning=loss.tuning, last_knot=loss.last_knot, cutoff=loss.cutoff
    )


def describe_loss(loss):
    """The traits of a `LossParameters`, as a dict."""
    return get_loss_traits(convert_loss(loss).kind)


def evaluate_loss(loss, LossComponent component, const double[::1] u):
    cdef Loss converted = convert_loss(loss)
    cdef cnp.ndarray out = create_vector(len(u))
    if len(u):
        simd.evaluate_loss(&converted, component, &u[0], len(u), 1, get_data(out))
    return out


cdef class MethodConfig:
    """The `Method` struct of design/model.pxd, which documents the fields."""

    def __init__(
        self, EstimatorKind estimator, *, loss=None, scale=None, int max_iter=0, double h=0,
        double fraction=0, bint reweight=False, bint schweppe=False, double tau=0.5,
        double power=0, double bandwidth=0, EstimatorKind pilot=LS, bint seeks_mode=False,
        Family family=BINOMIAL, Link link=LOGIT, GLMEquations equations=LIKELIHOOD,
        scale_loss=None, adaptation=None,
    ):
        if not is_registered(estimator):
            raise ValueError(f"estimator={estimator!r} has no descriptor in regression/registry.")
        cdef Loss loss_struct = Loss(HUBER, 1, 0, 0) if loss is None else convert_loss(loss)
        cdef Scale scale_struct = create_scale(FIXED, 1, 0)
        if scale is not None:
            scale_struct = create_scale(scale.rule, scale.constant, scale.tuning)
        if scale_loss is not None:
            scale_struct.loss = convert_loss(scale_loss)
        cdef ScaleAdaptation adaptation_struct = ScaleAdaptation(1, 0, 0)
        if adaptation is not None:
            adaptation_struct = adaptation._asdict()
        self.method = Method(
            estimator=estimator, loss=loss_struct, scale=scale_struct, max_iter=max_iter, h=h,
            fraction=fraction, reweight=reweight, schweppe=schweppe, tau=tau, power=power,
            bandwidth=bandwidth, pilot=pilot, seeks_mode=seeks_mode, family=family, link=link,
            equations=equations, adaptation=adaptation_struct,
        )

    def resolve_coverage(self, double n, Py_ssize_t p):
        """The subset size h of LTS or LMS."""
        return int(resolve_coverage(&self.method, n, p))

    def estimate_seconds(self, Py_ssize_t n, Py_ssize_t p):
        """The order of magnitude of one fit's time."""
        cdef Data data
        data.n_rows, data.n_predictors, data.intercept = n, p, False
        return estimate_fit_seconds(&self.method, &data)

    def compute_scale(self, cnp.ndarray r not None, Py_ssize_t p):
        """The method's scale of the residuals `r` of a fit with `p` parameters."""
        cdef Py_ssize_t n = r.shape[0]
        cdef Matrix rows = Matrix(NULL, n, p + 1, 0, NULL, n, NULL)
        cdef double unit = simd.find_max_magnitude(get_data(r), n)
        memory = create_vector(n + PADDING_RESERVE)
        return update_scale(
            &rows, &self.method.scale, get_data(r), min(unit, 1e100), 1e-6,
            create_workspace(get_data(memory), n + PADDING_RESERVE, NULL),
        )


def snapshot(cnp.ndarray array):
    """A read-only copy, or None for None."""
    return copy_read_only(array)
