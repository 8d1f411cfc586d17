from fastrobust._kernels.runtime.workspace cimport Workspace

# Rows in any order, and the points to fit. The response is (y - centre) / unit.
cdef struct SeriesTask:
    const double* x
    const double* y
    Py_ssize_t n_rows
    double centre
    double unit
    const double* at
    Py_ssize_t n_points
    double low   # only the points from here
    double high  # to here are fitted
    double bandwidth
    int degree
    int derivative

cdef void fit_by_series(const SeriesTask* task, double* out, Workspace work) noexcept nogil
cdef Py_ssize_t get_series_size(const SeriesTask* task) noexcept nogil
