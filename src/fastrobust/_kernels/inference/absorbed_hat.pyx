"""Products with the clusters' diagonal blocks of the hat matrix of secondary absorbed factors."""

from libc.string cimport memset

from fastrobust._kernels.runtime.workspace cimport allocate, allocate_indices

cdef struct SparseVector:
    double* values
    Py_ssize_t* owners  # the cluster for which each entry was last set
    Py_ssize_t* listed  # the entries of the current cluster
    Py_ssize_t count
    Py_ssize_t cluster


cdef inline void add_entry(SparseVector* vector, Py_ssize_t index, double value) noexcept nogil:
    if vector.owners[index] != vector.cluster:
        vector.owners[index], vector.values[index] = vector.cluster, 0
        vector.listed[vector.count] = index
        vector.count += 1
    vector.values[index] += value


cdef void sum_centred_rows(
    const SparseHat* hat, const double* v, SparseVector* sums
) noexcept nogil:
    """sums = C.T @ v over the cluster's rows, where C is S less the primary levels' means."""
    cdef Py_ssize_t i, j, end = hat.cluster_starts[sums.cluster + 1]
    cdef double run_sum = 0
    for i in range(hat.cluster_starts[sums.cluster], end):
        run_sum += v[i]
        for j in range(i * hat.factor_count, (i + 1) * hat.factor_count):
            if hat.codes[j] >= 0:
                add_entry(sums, hat.codes[j], v[i])
        if i + 1 == end or hat.levels[i + 1] != hat.levels[i]:
            for j in range(hat.mean_starts[hat.levels[i]], hat.mean_starts[hat.levels[i] + 1]):
                add_entry(sums, hat.mean_columns[j], -run_sum * hat.means[j])
            run_sum = 0


cdef void multiply_centred_rows(
    const SparseHat* hat, Py_ssize_t cluster, const double* coef, double* out
) noexcept nogil:
    """out = C @ coef on the cluster's rows."""
    cdef Py_ssize_t i, j, first = hat.cluster_starts[cluster]
    cdef double mean = 0
    for i in range(first, hat.cluster_starts[cluster + 1]):
        if i == first or hat.levels[i] != hat.levels[i - 1]:
            mean = 0
            for j in range(hat.mean_starts[hat.levels[i]], hat.mean_starts[hat.levels[i] + 1]):
                mean += hat.means[j] * coef[hat.mean_columns[j]]
        out[i] = -mean
        for j in range(i * hat.factor_count, (i + 1) * hat.factor_count):
            if hat.codes[j] >= 0:
                out[i] += coef[hat.codes[j]]


cdef void multiply_sparse_hat(
    const SparseHat* hat, const double* v, double* out, Workspace work
) noexcept nogil:
    """out = C @ inverse @ C.T @ v, for each cluster's rows. It allocates 4 * sparse_count."""
    cdef Py_ssize_t a, b, cluster, m = hat.sparse_count
    cdef double* coef = allocate(&work, m)
    cdef const double* row
    cdef double total
    cdef SparseVector sums = SparseVector(
        values=allocate(&work, m), owners=allocate_indices(&work, m),
        listed=allocate_indices(&work, m), count=0, cluster=0,
    )
    memset(sums.owners, -1, m * sizeof(Py_ssize_t))
    for cluster in range(hat.cluster_count):
        sums.cluster, sums.count = cluster, 0
        sum_centred_rows(hat, v, &sums)
        for a in range(sums.count):
            row, total = hat.inverse + sums.listed[a] * m, 0
            for b in range(sums.count):
                total += row[sums.listed[b]] * sums.values[sums.listed[b]]
            coef[sums.listed[a]] = total
        multiply_centred_rows(hat, cluster, coef, out)
