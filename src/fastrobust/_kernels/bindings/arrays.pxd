# NumPy arrays at the edge of the kernels. Memoryviews would cost more than a small fit does.

cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.string cimport memcpy


cdef inline double* get_data(cnp.ndarray array) noexcept:
    return NULL if array is None else <double*>cnp.PyArray_DATA(array)


cdef inline Py_ssize_t get_step(cnp.ndarray array, int axis) noexcept:
    return cnp.PyArray_STRIDE(array, axis) // <Py_ssize_t>sizeof(double)


cdef inline cnp.ndarray create_vector(cnp.npy_intp n):
    return cnp.PyArray_SimpleNew(1, &n, cnp.NPY_DOUBLE)


cdef inline cnp.ndarray set_read_only(cnp.ndarray array):
    cnp.PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
    return array


cdef inline bint is_plain_float64(array, int ndim) noexcept:
    """Whether it is a plain array of aligned float64."""
    return (
        cnp.PyArray_CheckExact(array) and cnp.PyArray_NDIM(array) == ndim
        and cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE and cnp.PyArray_ISBEHAVED_RO(array)
    )


cdef inline cnp.ndarray create_read_only_array(int ndim, cnp.npy_intp* shape, Py_ssize_t size):
    """Python's allocator is quicker than NumPy's, for the sizes that it pools."""
    if size > 56:
        return set_read_only(cnp.PyArray_SimpleNew(ndim, shape, cnp.NPY_DOUBLE))
    memory = PyBytes_FromStringAndSize(NULL, size * sizeof(double))
    array = cnp.PyArray_SimpleNewFromData(ndim, shape, cnp.NPY_DOUBLE, PyBytes_AS_STRING(memory))
    cnp.set_array_base(array, memory)
    return set_read_only(array)


cdef inline cnp.ndarray create_read_only_vector(cnp.npy_intp n):
    return create_read_only_array(1, &n, n)


cdef inline cnp.ndarray copy_read_only(cnp.ndarray array):
    if array is None:
        return None
    cdef Py_ssize_t size = cnp.PyArray_SIZE(array)
    if not cnp.PyArray_IS_C_CONTIGUOUS(array) or size > 10_000:
        return set_read_only(cnp.PyArray_NewCopy(array, cnp.NPY_KEEPORDER))
    copy = create_read_only_array(array.ndim, array.shape, size)
    memcpy(get_data(copy), get_data(array), size * sizeof(double))
    return copy
