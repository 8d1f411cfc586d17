"""The scores of a GLM, from which its covariances are formed."""

from libc.math cimport fabs, sqrt

from fastrobust._kernels.design.loading cimport convert_from_input_units
from fastrobust._kernels.design.model cimport OK
from fastrobust._kernels.glm.working_model cimport (
    GLMBlock, GLMModel, average_dispersion_gains, count_blocks, create_link_design, evaluate_block,
    evaluate_residuals, get_precision, get_tuning, load_model, select_rows, set_predictor,
)
from fastrobust._kernels.inference.request cimport MODEL
from fastrobust._kernels.inference.scores cimport bound_slopes
from fastrobust._kernels.primitives.elementary cimport clip
from fastrobust._kernels.primitives.families cimport GAMMA, LIKELIHOOD, needs_positive_predictor
from fastrobust._kernels.primitives.matrix cimport allocate_vector
from fastrobust._kernels.runtime.workspace cimport allocate
from fastrobust._kernels.simd.glm_loops cimport GLM_BLOCK


cdef void prepare_glm_scores(
    const Method* method, const Design* design, const Data* data, const FitState* fit,
    ScoreInput* rows, Workspace* work,
) noexcept nogil:
    """Rebuild the model from the fit's fields. The leverage weights are Fisher's."""
    cdef GLMModel* model = <GLMModel*>allocate(work, sizeof(GLMModel) // sizeof(double) + 1)
    model[0] = load_model(method, design, data, work)
    cdef Design link_design = create_link_design(model, work)
    cdef const double* robust_weights = select_rows(design, fit.robust_weights, work)
    cdef double c = get_tuning(model), squared_scale = fit.scale * fit.scale
    cdef GLMBlock block
    cdef Py_ssize_t i, index, row
    convert_from_input_units(&link_design, fit.coef, model.coef)
    set_predictor(model, model.coef)
    if method.family == GAMMA:
        model.dispersion = squared_scale
    elif squared_scale > 1:
        model.dispersion = (squared_scale - 1) / average_dispersion_gains(model, robust_weights)
    model.gain_unit = 1 / fit.scale
    for index in range(count_blocks(model)):
        evaluate_residuals(model, index, &block)
        for i in range(block.n):
            row = index * GLM_BLOCK + i
            model.row_weights[row] = robust_weights[row] * max(fabs(block.residuals[i]), c) / c
            model.working_weights[row] = robust_weights[row] * block.gains[i] * block.gains[i]
    rows.weights, rows.model = model.working_weights, model


cdef void observe_slopes(GLMModel* model, Scores* scores, Workspace work) noexcept nogil:
    """Replace the expected slopes by differences, which hold whatever the variance of y is."""
    cdef Py_ssize_t i, index, row, n = model.design.matrix.n_rows
    cdef double* steps = allocate_vector(&work, n)
    cdef double* eta = model.eta
    cdef GLMBlock block
    cdef int side
    model.eta = allocate_vector(&work, n)
    for i in range(n):  # a quarter of a standard deviation, which smooths the corners of psi
        steps[i] = min(
            0.25 / sqrt(get_precision(model, i) * model.working_weights[i] + 1e-300),
            0.05 * (fabs(eta[i]) if needs_positive_predictor(model.method.link) else 1),
        )
        scores.slopes[i] = 0
    for side in range(-1, 2, 2):
        for i in range(n):
            model.eta[i] = eta[i] + side * steps[i]
        for index in range(count_blocks(model)):
            evaluate_block(model, index, &block)
            for i in range(block.n):
                row = index * GLM_BLOCK + i
                scores.slopes[row] -= side * model.row_weights[row] * block.gains[i] * (
                    clip(block.residuals[i], get_tuning(model)) - block.psi_means[i]
                ) / (2 * steps[row] * sqrt(get_precision(model, row)) + 1e-300)
    model.eta = eta


cdef Status compute_glm_scores(
    const Method* method, const ScoreInput* rows, Scores* scores, Workspace work
) noexcept nogil:
    """For the "model" kind, psi is the root of its expected square."""
    cdef GLMModel* model = <GLMModel*>rows.model
    cdef double factor, total = rows.matrix.total
    cdef GLMBlock block
    cdef Py_ssize_t i, index, row
    cdef bint is_expected = rows.kind == MODEL
    for index in range(count_blocks(model)):
        evaluate_block(model, index, &block)
        for i in range(block.n):
            row = index * GLM_BLOCK + i
            factor = model.row_weights[row] * block.gains[i]
            scores.slopes[row] = factor * block.gains[i] * block.psi_slopes[i]
            factor *= model.gain_unit
            if is_expected:
                scores.psi[row] = factor * sqrt(block.psi_squares[i])
                model.row_weights[row] = factor * block.psi_means[i]
            else:
                scores.psi[row] = factor * (
                    clip(block.residuals[i], get_tuning(model)) - block.psi_means[i]
                )
    scores.depends_on_x = True
    if is_expected:
        scores.psi_means = model.row_weights
        scores.inflation = (total - model.design.p) / (total + 1)
    elif method.equations != LIKELIHOOD and not model.is_binary:
        observe_slopes(model, scores, work)
        if rows.distances != NULL:
            bound_slopes(rows, scores)
    return OK
