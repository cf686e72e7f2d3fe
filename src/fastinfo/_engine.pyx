"""Runs a kernel by name on any arrays. The public functions are thin wrappers over this."""

import sys

import numpy as np

from fastinfo import _arrays

from cpython.list cimport PyList_GET_ITEM
from cpython.number cimport PyNumber_AsSsize_t, PyNumber_Index
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_INCREF, PyObject
from libc.math cimport INFINITY, NAN, log
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from fastinfo._native.job.job cimport *
from fastinfo._native.engine.numpy_api cimport *


cdef extern from "Python.h":
    int check_signals "PyErr_CheckSignals"()
    PyObject* raise_pending "PyErr_Occurred"() except *

_import_array()

cdef object ELEMENTWISE = object()
globals()["ELEMENTWISE"] = ELEMENTWISE  # an `axis` for kernels that treat every element alike

include "_native/engine/runtime.pxi"
include "_native/engine/results.pxi"
include "_native/engine/operands.pxi"
include "_native/engine/call.pxi"
include "_native/engine/layout.pxi"
include "_native/engine/weights.pxi"
include "_native/engine/matrix_call.pxi"


cdef double unit_of(base) except? 0:
    """What turns nats into units of this base."""
    if base is None:
        return 1
    if not 0 < base < INFINITY or base == 1:
        raise ValueError(f"base must be positive, finite and not 1, not {base}")
    return 1 / log(base)


cdef int set_measure_options(Call* call, base, double pseudocount) except -1:
    if not 0 <= pseudocount < INFINITY:
        raise ValueError(f"pseudocount must be finite and not negative, not {pseudocount}")
    call.job.options.scale, call.job.options.pseudocount = unit_of(base), pseudocount
    call.job.prepares = pseudocount != 0
    call.wide |= call.job.prepares  # rounding the sums would blur near-equal rows
    return 0


def run(
    name, tuple inputs, axis, out=None, bint keepdims=False, double temperature=1.0, base=None,
    double pseudocount=0.0, where=None, double parameter=0.0,
):
    """Return the kernel's input-sized outputs, then its results per row; a sole one bare.

    `inputs` become INPUT, SECOND_INPUT and FACTOR. They broadcast and promote together, but a Python scalar has no
    say in the dtype.
    """
    cdef Call call
    cdef list arrays = begin(&call, name, inputs), results = []
    cdef const Kernel* kernel = &float_kernels.kernels[call.number]
    set_axes(&call, axis)
    set_temperature(&call, temperature)
    set_measure_options(&call, base, pseudocount)
    call.job.options.most_cancellation = parameter
    if name == "product":
        call.job.options.scale = parameter
    if where is not None:
        _arrays.check_labels_agree(inputs[INPUT], where)
        arrays[SECOND_INPUT] = fitted(where, "where", call.ndim, call.shape)
        if storage_of(arrays[SECOND_INPUT]) != BOOL:
            raise TypeError(f"where must be boolean, not {arrays[SECOND_INPUT].dtype}")
        call.job.prepares = True
    if kernel.outputs:
        add_outputs(&call, arrays, results, out, OUTPUT, kernel.outputs)
    if kernel.results:
        add_row_results(&call, arrays, results, kernel.results, keepdims, False)
    if execute(&call, arrays) == NEGATIVE_INPUT:
        raise _arrays.negative_probability(name)
    return deliver(results, out)


def has_negative(values, bint or_zero=False) -> bool:
    return sum_of(as_array(values), or_zero) == -1


cdef int set_reduction(Call* call, reduction, double total_weight) except -1:
    call.job.sums_results = reduction != "none"
    if reduction == "mean":
        if total_weight and not 1e-290 < total_weight < 1e290:
            raise ValueError(f"the weights sum to {total_weight}: scale them nearer to 1")
        call.job.options.scale = 1 / total_weight if total_weight else 0
    elif reduction != "sum" and reduction != "none":
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    return 0


cdef object reduced_loss(const Call* call, reduction, double total_weight):
    cdef double divisor = total_weight if reduction == "mean" else 1, loss = NAN
    if divisor:  # dividing first, as the mean may fit where the sum does not
        loss = call.job.total[0] / divisor + call.job.total[1] / divisor * OVERFLOW_GUARD
    return PyArray_Scalar(&loss, <PyArray_Descr*>FLOAT64_DTYPE, NULL)


cdef double count_of(int ndim, const Index* shape) noexcept:
    cdef double count = 1
    for i in range(ndim):
        count *= shape[i]
    return count


def row_loss(
    name, logits, target, axis, reduction, sample_weight=None, double temperature=1.0, out=None,
    weight=None, ignore_index=-100, double smoothing=0.0, double parameter=0.0,
):
    """Return a loss per row, or their sum or mean, then the kernel's input-sized outputs.

    `target` is SECOND_INPUT if it has as many axes as `logits`, and otherwise labels.
    """
    cdef Call call
    cdef list arrays, results = []
    cdef double total_weight
    cdef Options* options = &call.job.options
    x, y = as_array(logits), as_array(target)
    if y is not target or x is not logits or sample_weight is not None or weight is not None:
        _arrays.check_loss_labels(logits, target, sample_weight, weight, axis)
    cdef bint soft = same_shape(x, y)
    arrays = begin(&call, name, (x, y) if soft else (x,))
    cdef const Kernel* kernel = &float_kernels.kernels[call.number]
    set_axes(&call, axis)
    set_temperature(&call, temperature)
    if not 0 <= smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, not {smoothing}")
    options.smoothing, options.hessian_scale = smoothing, parameter
    options.ignore_index = PyNumber_Index(ignore_index)

    arrays[FACTOR] = 1.0
    if weight is not None:
        weight = _arrays.as_class_weights(weight, x.shape, sole_axis(&call, "weight"))
        mean_weight(&call, weight, "weight")
        options.class_weight = <const double*>PyArray_BYTES(raw(weight))
        arrays[FACTOR] = weight if call.wide else weight.astype(FLOAT32_DTYPE)
    total_weight = count_of(call.row_ndim, call.row_shape)
    if sample_weight is not None:
        sample_weight = fitted(sample_weight, "sample_weight", call.row_ndim, call.row_shape)
        total_weight *= mean_weight(&call, sample_weight, "sample_weight")
    if not soft:
        total_weight = add_labels(&call, arrays, y)
        if sample_weight is not None:
            sample_weight = _arrays.one_double_per_row(sample_weight, y.shape)
        if reduction == "mean" and (sample_weight is not None or weight is not None):
            total_weight = total_label_weight(options, arrays[LABEL], sample_weight)
    arrays[ROW_WEIGHT] = sample_weight

    set_reduction(&call, reduction, total_weight)
    if not call.job.sums_results:
        add_row_results(&call, arrays, results, kernel.results, False, False)
    if kernel.outputs:
        add_outputs(&call, arrays, results, out, OUTPUT, kernel.outputs)
    execute(&call, arrays)
    if call.job.sums_results:
        results.insert(0, reduced_loss(&call, reduction, total_weight))
    return deliver(results, out)


def row_statistics(name, tuple inputs, target, axis, ignore_index, base):
    """Return the kernel's results per label, of which the last is an index."""
    cdef Call call
    cdef list arrays = begin(&call, name, inputs), results = []
    _arrays.check_loss_labels(inputs[INPUT], target, None, None, axis)
    set_axes(&call, axis)
    call.job.options.ignore_index = PyNumber_Index(ignore_index)
    call.job.options.scale = unit_of(base)
    add_labels(&call, arrays, as_array(target))
    add_row_results(&call, arrays, results, float_kernels.kernels[call.number].results, False, True)
    execute(&call, arrays)
    return deliver(results, None)


def pointwise_loss(
    name, tuple inputs, reduction, sample_weight, out, pos_weight=None, double parameter=0.0
):
    """Return a loss per element, or their sum or mean, then the kernel's input-sized outputs.

    `out` takes those outputs or, if the kernel has none, the unreduced loss.
    """
    cdef Call call
    cdef list arrays = begin(&call, name, inputs), results = []
    cdef const Kernel* kernel = &float_kernels.kernels[call.number]
    cdef double total_weight = count_of(call.ndim, call.shape)
    set_axes(&call, ELEMENTWISE)
    call.job.options.hessian_scale = parameter
    x, y = arrays[INPUT], arrays[SECOND_INPUT]
    if PyArray_CheckExact(y) and PyArray_NDIM(raw(y)) and not same_shape(x, y):
        raise ValueError(f"target must be a scalar or have the shape {x.shape}, not {y.shape}")
    if PyArray_CheckExact(arrays[FACTOR]):
        fitted(arrays[FACTOR], "variance", PyArray_NDIM(raw(x)), PyArray_DIMS(raw(x)))
    elif arrays[FACTOR] is not None:
        call.wide |= not 1e-12 <= arrays[FACTOR] <= 1e12
    else:
        arrays[FACTOR] = 1.0
    arrays[ELEMENT_WEIGHT] = 1.0
    if sample_weight is not None or pos_weight is not None:
        _arrays.check_labels_agree(*inputs, sample_weight, pos_weight)
    if pos_weight is not None:
        arrays[FACTOR] = fitted(pos_weight, "pos_weight", call.ndim, call.shape)
        mean_weight(&call, arrays[FACTOR], "pos_weight")
    if sample_weight is not None:
        arrays[ELEMENT_WEIGHT] = fitted(sample_weight, "sample_weight", call.ndim, call.shape)
        total_weight *= mean_weight(&call, arrays[ELEMENT_WEIGHT], "sample_weight")

    set_reduction(&call, reduction, total_weight)
    if parameter and kernel.results:
        call.job.options.scale *= parameter
    if kernel.results and not call.job.sums_results:
        add_outputs(&call, arrays, results, None if kernel.outputs else out, SECOND_OUTPUT, 1)
    elif out is not None and not kernel.outputs:
        raise ValueError("out needs reduction='none': a reduced loss is a scalar")
    if kernel.outputs:
        add_outputs(&call, arrays, results, out, OUTPUT, kernel.outputs)
    execute(&call, arrays)
    if call.job.sums_results:
        results.insert(0, reduced_loss(&call, reduction, total_weight))
    return deliver(results, out)
