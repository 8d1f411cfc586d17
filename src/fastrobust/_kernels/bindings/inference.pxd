from fastrobust._kernels.design.model cimport Data

cdef Data describe_sample(sample) except *
cdef Py_ssize_t get_replicate_step(values, int shared_ndim) except? -1
