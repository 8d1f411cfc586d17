"""The general vectorised loops. Meson builds this module once for each instruction set."""

from libc.math cimport copysign, fabs, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from fastrobust._kernels.primitives.elementary cimport clip, exp_negative, log_positive
from fastrobust._kernels.primitives.loss_functions cimport (
    BISQUARE, CAUCHY, DPSI, HAMPEL, HUBER, LQQ, PSI, RHO, WEIGHT, WELSCH, compute_clipped_square,
    evaluate_bisquare, evaluate_cauchy, evaluate_hampel, evaluate_huber, evaluate_lqq,
    evaluate_welsch,
)
from fastrobust._kernels.primitives.matrix cimport get_column, is_matrix_cancelled
from fastrobust._kernels.runtime.errors cimport abort_with_message
from fastrobust._kernels.runtime.workspace cimport ALIGNMENT, pad_length

include "elementwise.pxi"
include "sums.pxi"
include "scans.pxi"
include "vectors.pxi"
include "products.pxi"
include "gram.pxi"
include "triangular.pxi"
