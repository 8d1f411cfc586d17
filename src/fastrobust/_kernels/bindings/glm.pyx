"""Bindings for generalised linear models."""

cimport numpy as cnp
from libc.math cimport copysign, sqrt

from fastrobust._kernels.bindings.arrays cimport create_vector, get_data, get_step
from fastrobust._kernels.bindings.methods cimport MethodConfig
from fastrobust._kernels.design.loading cimport get_input_row, load_predictors
from fastrobust._kernels.design.model cimport OK, ROBUST_CONDITIONING, Data, Design
from fastrobust._kernels.glm.resistance cimport compute_deviance
from fastrobust._kernels.glm.working_model cimport (
    GLMBlock, GLMModel, count_blocks, evaluate_residuals,
)
from fastrobust._kernels.inference.request cimport FitState
from fastrobust._kernels.inference.scores cimport ScoreInput
from fastrobust._kernels.primitives.families cimport Link
from fastrobust._kernels.regression.descriptor cimport count_coefficients
from fastrobust._kernels.regression.glm_scores cimport prepare_glm_scores
from fastrobust._kernels.regression.linear cimport get_linear_size
from fastrobust._kernels.runtime.workspace cimport Workspace, allocate, create_workspace
from fastrobust._kernels.simd cimport glm_loops
from fastrobust._kernels.simd.glm_loops cimport GLM_BLOCK

import numpy as np

cnp.import_array()


def invert_link(Link link, eta):
    """The mean at each value of the linear predictor."""
    cdef cnp.ndarray values = np.array(eta, float, order="C")
    means, complements, derivatives = np.empty((3, values.size))
    glm_loops.invert_link(
        link, get_data(values), values.size, get_data(means), get_data(complements),
        get_data(derivatives),
    )
    return means.reshape(np.shape(values))


def describe_rows(MethodConfig config not None, sample, fit):
    """The deviance residual and Fisher's weight of each input row; 0 for a row of no weight."""
    cdef cnp.ndarray x = sample.x
    cdef Data data = Data(
        x=get_data(x), row_step=get_step(x, 0), column_step=get_step(x, 1), y=get_data(sample.y),
        weights=get_data(sample.weights), counts=get_data(sample.counts), n_rows=x.shape[0],
        n_predictors=x.shape[1], intercept=sample.intercept, seed=0, start=NULL,
        offset=get_data(sample.link_offset), x_float32=NULL,
    )
    cdef FitState state = FitState(
        coef=get_data(fit.coef), scale=fit.scale, bandwidth=0, residuals=NULL,
        robust_weights=get_data(fit.robust_weights),
    )
    cdef Py_ssize_t i, index, row, size = get_linear_size(&config.method, &data, 1)
    memory, residuals, weights = create_vector(size), np.zeros(x.shape[0]), np.zeros(x.shape[0])
    cdef double* residual_values = get_data(residuals)
    cdef double* weight_values = get_data(weights)
    cdef Workspace work = create_workspace(get_data(memory), size, NULL)
    cdef double* dependence = allocate(&work, count_coefficients(&data))
    cdef Design design
    cdef ScoreInput rows
    cdef GLMBlock block
    if load_predictors(&design, &data, ROBUST_CONDITIONING, dependence, &work) != OK:
        raise ValueError("The fit's own design could not be loaded.")
    prepare_glm_scores(&config.method, &design, &data, &state, &rows, &work)
    cdef GLMModel* model = <GLMModel*>rows.model
    for index in range(count_blocks(model)):
        evaluate_residuals(model, index, &block)
        for i in range(block.n):
            row = get_input_row(&design, index * GLM_BLOCK + i)
            weight_values[row] = block.gains[i] * block.gains[i]
            residual_values[row] = copysign(
                sqrt(compute_deviance(model, index * GLM_BLOCK + i, block.mean[i])),
                block.residuals[i],
            )
    return residuals, weights
