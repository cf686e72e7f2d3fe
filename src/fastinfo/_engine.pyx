# cython: binding=False, boundscheck=False, wraparound=False
"""Runs a kernel on any arrays. The public functions are thin wrappers over this.

Each entry point takes a handle from `kernels`, and `names`: what errors call the inputs.
"""

import os
import threading
import types

import numpy as np

from fastinfo import _alignment, _arrays, _errors

cimport cython
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_CheckExact
from cpython.list cimport PyList_GET_ITEM
from cpython.number cimport PyNumber_AsSsize_t, PyNumber_Index
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.math cimport INFINITY, NAN, log
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, strncpy

from fastinfo._native.engine.numpy_api cimport *
from fastinfo._native.engine.runtime cimport Runtime
from fastinfo._native.job.job cimport *

_import_array()

cdef object ELEMENTWISE = object()
globals()["ELEMENTWISE"] = ELEMENTWISE  # an `axis` for kernels that treat every element alike

include "_native/engine/runtime.pxi"
include "_native/engine/results.pxi"
include "_native/engine/operands.pxi"
include "_native/engine/call.pxi"
include "_native/engine/options.pxi"
include "_native/engine/layout.pxi"
include "_native/engine/execute.pxi"
include "_native/engine/weights.pxi"
include "_native/engine/losses.pxi"
include "_native/engine/matrix_call.pxi"
include "_native/engine/selection.pxi"


def run(
    kernel, tuple inputs, axis, *, tuple names=("x", "y", "z"), out=None, bint keepdims=False,
    temperature=1.0, base=None, pseudocount=0.0, where=None, beta=0.5, labels=None,
    ignore_index=-100, row_weight=None, tuple row_inputs=None, tuple row_out=None, double scale=1,
    double most_cancellation=0,
):
    """Return the kernel's input-sized outputs, then its results per row; a sole one bare.

    The inputs broadcast and promote together, but a Python scalar has no say in the dtype.
    _engine.pyi explains the options.
    """
    cdef Call call
    cdef list arrays = begin(&call, kernel, inputs, names)
    cdef const Kernel* contract = contract_of(&call)
    set_axes(&call, axis)
    if call.broadcasts and not contract.stretches_classes:
        refuse_stretched_classes(&call, arrays, names)
    set_temperature(&call, temperature)
    set_measure_options(&call, base, pseudocount)
    set_beta(&call, beta)
    call.options.scale *= scale
    call.options.most_cancellation = most_cancellation
    if where is not None:
        add_mask(&call, arrays, where)
    if call.named_inputs and call.named_inputs + is_named(where) + is_named(labels) > 1:
        _alignment.check_rows(
            call.ndim, None if axis is ELEMENTWISE else axis,
            full=dict(zip(names, inputs), where=where), per_row={"target": labels},
        )
    if labels is not None:
        set_ignore_index(&call, ignore_index)
        add_labels(&call, arrays, as_array(labels, "target"))
    if row_weight is not None:
        arrays[ROW_WEIGHT] = fitted(row_weight, "mask", call.row_ndim, call.row_shape)
    if contract.row_inputs or row_inputs:
        add_row_inputs(&call, arrays, row_inputs or ())
    if contract.refuses_negative and out is not None and checked_sum(arrays[INPUT], 0) is None:
        raise negative_probability(&call, arrays, names)
    if contract.outputs:
        add_outputs(&call, arrays, out, OUTPUT, contract.outputs)
    if contract.results:
        add_row_results(&call, arrays, row_out)
    if execute(&call, arrays) != DONE:
        raise negative_probability(&call, arrays, names)
    if contract.outputs + contract.results != 1:
        return outputs(&call, arrays, out) + row_results(&call, arrays, keepdims)
    return finish(
        arrays, output(arrays, out) if contract.outputs else row_result(&call, arrays, 0, keepdims)
    )
