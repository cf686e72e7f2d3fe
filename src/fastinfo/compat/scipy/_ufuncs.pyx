# cython: show_performance_hints=False
"""``scipy.special``'s elementwise functions, as NumPy ufuncs over the kernels of the same names.

Being ufuncs gives them SciPy's options and its treatment of containers. It also makes a call on
one number cheaper than any Python function could be.
"""

import numpy as np

from fastinfo import _engine
from fastinfo.compat.scipy import _ufunc_table
from fastinfo.compat.scipy._inputs import peer

cimport numpy as cnp
from cpython.exc cimport PyErr_Occurred
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport PyObject
from numpy cimport npy_intp

from fastinfo._native.engine.runtime cimport Runtime
from fastinfo._native.job.job cimport KernelModule


cdef extern from "numpy/ufuncobject.h" nogil:
    int clear_float_flags "PyUFunc_getfperr"()

cnp.import_array()
cnp.import_ufunc()

cdef enum:
    SHORT_RUN = 2048  # below this, planning a call takes longer than it saves
    MOST_LOOPS = 4
    MOST_OPERANDS = 3

cdef struct Loop:  # what NumPy hands back to `loop`, for one ufunc and one dtype
    PyObject* name
    int kernel, inputs, type_number

cdef const Runtime* runtime = <const Runtime*>PyCapsule_GetPointer(
    _engine.runtime, "fastinfo.runtime"
)


cdef int run_through_python(
    const Loop* self, char** data, npy_intp size, const npy_intp* strides
) except -1 with gil:
    """Give the run to the engine or, if the kernels lack its dtype, to SciPy."""
    if PyErr_Occurred():  # NumPy looks for an exception, such as Ctrl-C, only after the last run
        return -1
    *inputs, out = [
        cnp.PyArray_New(
            cnp.ndarray, 1, &size, self.type_number, <npy_intp*>&strides[k], data[k], 0,
            cnp.NPY_ARRAY_WRITEABLE, None,
        )
        for k in range(self.inputs + 1)
    ]
    name = <object>self.name
    if self.type_number in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE):
        _engine.run(getattr(_engine.kernels, name), tuple(inputs), _engine.ELEMENTWISE, out=out)
    else:
        out[...] = getattr(peer("special"), name)(*inputs)
    clear_float_flags()  # or NumPy would report underflow and NaN, which SciPy does not
    return 0


cdef int run(const Loop* self, char** data, npy_intp size, const npy_intp* strides) except -1 nogil:
    if size >= SHORT_RUN or self.type_number not in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE):
        return run_through_python(self, data, size, strides)
    cdef const KernelModule* module = (
        runtime.float_kernels if self.type_number == cnp.NPY_FLOAT else runtime.double_kernels
    )
    module.run_short(
        &module.kernels[self.kernel], size, data[0], strides[0],
        data[1] if self.inputs == 2 else NULL, strides[1], data[self.inputs], strides[self.inputs],
    )
    return 0


cdef void loop(
    char** data, const npy_intp* size, const npy_intp* strides, const Loop* self
) except * nogil:
    """One strided run. In `reduce` and `accumulate` each result is the next one's first input."""
    cdef char* element[MOST_OPERANDS]
    if self.inputs == 1 or data[0] + strides[0] != data[2]:
        run(self, data, size[0], strides)
        return
    for i in range(size[0]):
        for k in range(MOST_OPERANDS):
            element[k] = data[k] + i * strides[k]
        run(self, element, 1, strides)


cdef class Definition:
    """The memory that a ufunc points to."""

    cdef Loop loops[MOST_LOOPS]
    cdef void* loop_pointers[MOST_LOOPS]
    cdef cnp.PyUFuncGenericFunction functions[MOST_LOOPS]
    cdef char types[MOST_LOOPS * MOST_OPERANDS]
    cdef object name, encoded_name, encoded_doc


cdef list definitions = []


cdef object make_ufunc(name, int inputs, type_codes, doc):
    cdef Definition own = Definition()
    cdef int type_number, kernel = getattr(_engine.kernels, name).number
    definitions.append(own)
    own.name, own.encoded_name, own.encoded_doc = name, name.encode(), doc.encode()
    for i, code in enumerate(type_codes[:MOST_LOOPS]):
        type_number = np.dtype(code).num
        own.loops[i] = Loop(<PyObject*>own.name, kernel, inputs, type_number)
        own.loop_pointers[i], own.functions[i] = &own.loops[i], <cnp.PyUFuncGenericFunction>loop
        for k in range(inputs + 1):
            own.types[i * (inputs + 1) + k] = type_number
    return cnp.PyUFunc_FromFuncAndData(
        own.functions, own.loop_pointers, own.types, i + 1, inputs, 1, cnp.PyUFunc_None,
        own.encoded_name, own.encoded_doc, 0,
    )


globals().update({row[0]: make_ufunc(row[0], row[1], row[2], row[3]) for row in _ufunc_table.ROWS})
