"""Bindings of the mixture kernels. Mixtures are arrays of shape (N, K, 1 + d + d * d)."""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from fastrobust._kernels.mixture.e_step cimport EStepOutputs, Mixture, run_e_step
from fastrobust._kernels.mixture.iterations cimport (
    EMResult, Prior, get_mixture_size, run_em, run_gibbs_sweep,
)
from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.random cimport create_substream
from fastrobust._kernels.runtime.thread_context cimport ThreadContext
from fastrobust._kernels.runtime.workspace cimport Workspace, create_workspace, is_cancelled

import numpy as np


cdef Matrix view_columns(const double[:, ::1] columns):
    return Matrix(
        <double*>&columns[0, 0], columns.shape[1], columns.shape[0], columns.shape[1], NULL,
        columns.shape[1], NULL,
    )


cdef class MixtureModel:
    """Data, given as contiguous columns, with a number of components and a prior."""

    cdef Matrix data
    cdef Prior prior
    cdef Mixture mixture
    cdef Workspace work
    cdef object referenced_objects

    def __init__(
        self, columns, Py_ssize_t n_components, double concentration, double shape,
        const double[::1] centre, const double[:, ::1] precision, const double[:, ::1] rate,
        ThreadContext thread_context,
    ):
        self.data = view_columns(columns)
        self.prior = Prior(concentration, shape, &centre[0], &precision[0, 0], &rate[0, 0])
        self.mixture = Mixture(NULL, n_components, self.data.n_columns)
        cdef double[::1] memory = np.empty(get_mixture_size(n_components, self.data.n_columns))
        self.work = create_workspace(
            &memory[0], len(memory), NULL if thread_context is None else &thread_context.runtime
        )
        self.referenced_objects = columns, centre, precision, rate, memory, thread_context

    cdef inline Mixture view_mixture(self, const double* values) noexcept nogil:
        return Mixture(<double*>values, self.mixture.n_components, self.mixture.d)

    def run_em(self, double[:, :, ::1] mixtures, int max_iter, double tolerance):
        """Run ECM in place. Returns a row of (log posterior, iterations, converged) for each."""
        cdef double[:, ::1] out = np.empty((len(mixtures), 3))
        cdef Py_ssize_t t
        with nogil:
            for t in range(mixtures.shape[0]):
                (<EMResult*>&out[t, 0])[0] = run_em(
                    &self.data, &self.prior, self.view_mixture(&mixtures[t, 0, 0]), max_iter,
                    tolerance, self.work,
                )
        return np.asarray(out)

    def sample_posterior(
        self, double[:, ::1] state, Py_ssize_t burn_in, Py_ssize_t n_draws, Py_ssize_t thin,
        bint permute, uint64_t seed,
    ):
        cdef double[:, :, ::1] draws = np.empty((n_draws, state.shape[0], state.shape[1]))
        cdef Py_ssize_t t, size = state.size
        with nogil:
            for t in range(-burn_in, n_draws * thin):
                if is_cancelled(self.work):
                    break
                run_gibbs_sweep(
                    &self.data, &self.prior, self.view_mixture(&state[0, 0]),
                    create_substream(seed, t), permute, self.work,
                )
                if t >= 0:
                    memcpy(&draws[t // thin, 0, 0], &state[0, 0], size * sizeof(double))
        return np.asarray(draws)

    def compute_responsibilities(self, const double[:, ::1] mixture):
        """A row for each component, and a column for each row of the data."""
        columns = np.full((self.mixture.n_components, self.data.n_rows), np.nan)
        cdef Matrix matrix = view_columns(columns)
        cdef EStepOutputs outputs = EStepOutputs(NULL, NULL, &matrix, NULL, NULL)
        run_e_step(&self.data, self.view_mixture(&mixture[0, 0]), outputs, self.work)
        return columns

    def compute_agreements(self, const double[:, :, ::1] mixtures, reference):
        """[t, j, k] = sum(reference[j] * log(probability of component k under mixture t))"""
        cdef Py_ssize_t t, count = self.mixture.n_components
        cdef double[:, :, ::1] out = np.zeros((len(mixtures), count, count))
        cdef Matrix matrix = view_columns(reference)
        cdef EStepOutputs outputs = EStepOutputs(NULL, NULL, NULL, &matrix, NULL)
        with nogil:
            for t in range(mixtures.shape[0]):
                outputs.agreement = &out[t, 0, 0]
                run_e_step(&self.data, self.view_mixture(&mixtures[t, 0, 0]), outputs, self.work)
        return np.asarray(out)
