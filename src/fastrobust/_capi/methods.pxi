# Packed methods. The Python classes supply every default and validate every option.

cdef enum:
    TEXT_SIZE = 512

# It holds no pointer, and occupies at most METHOD_SIZE doubles.
cdef struct Packed:
    double magic_number
    model.Method method
    bint needs_initial_fit  # whether the covariance depends on the first stage
    McdConstants mcd
    char text[TEXT_SIZE]    # the name and options from C as JSON, or an error message

if sizeof(Packed) > METHOD_SIZE * sizeof(double):
    raise ImportError(f"A packed method takes {sizeof(Packed)} bytes, which exceeds METHOD_SIZE.")


cdef int write_method(Packed* packed, method) except -1:
    cdef MethodConfig config = method._config
    memset(packed, 0, METHOD_SIZE * sizeof(double))
    packed.magic_number, packed.method = MAGIC_NUMBER, config.method
    packed.needs_initial_fit = method._needs_initial_fit
    return 0


cdef int write_mcd_method(Packed* packed, n, k, h) except -1:
    check_count("n", n, 0, MAX_ROWS)
    check_count("k", k, 0)
    h = _choose_subset_size((n, k), h)
    factors = get_small_sample_factors("mcd", n, k, h)
    memset(packed, 0, METHOD_SIZE * sizeof(double))
    packed.mcd = McdConstants(
        n_rows=n, n_columns=k, h=h,
        raw_consistency=compute_consistency_factor(k, h / n) * factors.covariance,
        final_consistency=compute_consistency_factor(k, CUTOFF_PROBABILITY),
        raw_cutoff=get_cutoff(k) * factors.cutoff, final_cutoff=get_cutoff(k),
    )
    packed.magic_number = MCD_MAGIC_NUMBER
    return 0


cdef int write_text(Packed* packed, str text) except -1:
    cdef bytes encoded = text.encode()[: TEXT_SIZE - 1]
    memcpy(packed.text, <const char*>encoded, len(encoded) + 1)
    return 0


cdef int write_error(Packed* packed, message) except -1:
    packed.magic_number = ERROR_MAGIC_NUMBER
    write_text(packed, str(message))
    return BAD_ARGUMENT


cdef str decode_string(const char* text):
    return "" if text == NULL else text.decode("utf-8", "replace")


cdef int configure_method(Packed* packed, str name, dict options) except -1:
    try:
        write_method(packed, build_method(name, options))
    except Exception as error:  # a C caller can receive only a status
        return write_error(packed, error)
    write_text(packed, json.dumps([name, options]))
    return OK


cdef int set_option(Packed* packed, const char* option, value) except -1:
    if packed == NULL or packed.magic_number == ERROR_MAGIC_NUMBER:
        return BAD_ARGUMENT
    if packed.magic_number != MAGIC_NUMBER or packed.text[0] == 0:
        return write_error(packed, "Options can be set only on a method from create_method.")
    name, options = json.loads(decode_string(packed.text))
    return configure_method(packed, name, options | {decode_string(option): value})


def pack(method):
    """A linear method or a GLM as the array that the C and numba functions take.

    Parameters
    ----------
    method : str or Method
        As for `fr.fit`.

    Returns
    -------
    ndarray
        Valid only for the installed version, so do not store it.

    Examples
    --------
    >>> fr.capi.pack(fr.Quantile(tau=0.9)).shape
    (128,)
    """
    cdef double[::1] memory = np.empty(METHOD_SIZE)
    write_method(<Packed*>&memory[0], as_method(method, allow_link=True))
    return memory.base


def pack_mcd(n, k, h=None):
    """The MCD and its small-sample factors, as the array that `fit_mcd` takes.

    Parameters
    ----------
    n, k : int
        The numbers of rows and columns of each sample.
    h : int, optional
        The size of the subset, as for `fr.covariance.mcd`.

    Returns
    -------
    ndarray
        Valid only for the installed version, so do not store it.

    Examples
    --------
    >>> fr.capi.pack_mcd(100, 3).shape
    (128,)
    """
    cdef double[::1] memory = np.empty(METHOD_SIZE)
    write_mcd_method(<Packed*>&memory[0], n, k, h)
    return memory.base


cdef int create_method(double* method, const char* name) noexcept nogil:
    if method != NULL:
        with gil:
            return configure_method(<Packed*>method, decode_string(name), {})
    return BAD_ARGUMENT


cdef int set_number_option(double* method, const char* option, double value) noexcept nogil:
    with gil:
        return set_option(<Packed*>method, option, value)


cdef int set_string_option(double* method, const char* option, const char* value) noexcept nogil:
    with gil:
        return set_option(<Packed*>method, option, decode_string(value))


cdef int configure_mcd_method(Packed* packed, n, k, h) except -1:
    try:
        write_mcd_method(packed, n, k, h or None)
    except Exception as error:
        return write_error(packed, error)
    return OK


cdef int create_mcd_method(double* method, Py_ssize_t n, Py_ssize_t k, Py_ssize_t h) noexcept nogil:
    if method != NULL:
        with gil:
            return configure_mcd_method(<Packed*>method, n, k, h)
    return BAD_ARGUMENT


cdef const char* get_method_error(const double* method) noexcept nogil:
    if method == NULL or method[0] != ERROR_MAGIC_NUMBER:
        return ""
    return (<const Packed*>method).text
