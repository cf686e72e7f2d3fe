# The options that are single numbers: each is checked, then set in the call.

cdef inline double as_real(value, name) except? -1:
    return PyFloat_AS_DOUBLE(value) if PyFloat_CheckExact(value) else convert_to_real(value, name)


cdef double convert_to_real(value, name) except? -1:
    try:
        return value
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a single real number, not {value!r:.60}") from None


cdef inline bint suits_float(double factor) noexcept:
    """Whether products with such a factor stay well inside float32's range."""
    return 1e-12 <= factor <= 1e12


cdef inline int set_temperature(Call* call, value) except -1:
    cdef double temperature = as_real(value, "temperature")
    if not 1e-150 <= temperature <= 1e150:
        raise ValueError(f"temperature must be positive (1e-150 to 1e150), not {temperature}")
    call.options.temperature = temperature
    call.in_double |= not 1e-6 <= temperature <= 1e6
    return 0


cdef double unit_of(value) except? 0:
    """What turns nats into units of this base."""
    cdef double base = as_real(value, "base")
    if not 0 < base < INFINITY or base == 1:
        raise ValueError(f"base must be positive, finite and not 1, not {value}")
    return 1 / log(base)


cdef inline int set_measure_options(Call* call, base, value) except -1:
    cdef double pseudocount = as_real(value, "pseudocount")
    if not 0 <= pseudocount < INFINITY:
        raise ValueError(f"pseudocount must be finite and not negative, not {pseudocount}")
    call.options.scale = 1 if base is None else unit_of(base)
    call.options.pseudocount = pseudocount
    call.prepares = pseudocount != 0
    call.in_double |= call.prepares  # rounding the sums would blur near-equal rows
    return 0


cdef inline int set_beta(Call* call, value) except -1:
    call.options.beta = as_real(value, "beta")
    if not 0 < call.options.beta < 1:
        raise ValueError(f"beta must lie strictly between 0 and 1, not {value}")
    return 0


cdef inline int set_smoothing(Call* call, value) except -1:
    call.options.smoothing = as_real(value, "label_smoothing")
    if not 0 <= call.options.smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, not {value}")
    return 0


cdef inline int set_hessian_scale(Call* call, value) except -1:
    call.options.hessian_scale = as_real(value, "hess_scale")
    if not 0 < call.options.hessian_scale < INFINITY:
        raise ValueError(f"hess_scale must be positive and finite, not {value}")
    return 0


cdef inline int set_ignore_index(Call* call, value) except -1:
    try:
        call.options.ignore_index = value if type(value) is int else PyNumber_Index(value)
    except TypeError:
        raise TypeError(f"ignore_index must be an integer, not {value!r:.60}") from None
    return 0
