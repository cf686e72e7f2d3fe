"""Counts labels, and arranges sparse counts as the dense rows that the kernels take.

There are no logarithms here, and nothing depends on the instruction set, so it is compiled once.
"""

import numpy as np

from fastinfo import _engine

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport fabs, floor, isfinite
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcpy, memset

from fastinfo._native.engine.runtime cimport Runtime
from fastinfo._native.job.job cimport *

cnp.import_array()

cdef const Runtime* runtime = <const Runtime*>PyCapsule_GetPointer(
    _engine.runtime, "fastinfo.runtime"
)


cdef void share_out(Task task, void* context, Index tasks, double nanoseconds) noexcept:
    """Run the tasks on the engine's threads. The estimate of their time decides on how many."""
    with nogil:
        runtime.services.parallel_for(task, context, tasks, nanoseconds)


include "_native/counting/codes.pxi"
include "_native/counting/tables.pxi"
include "_native/counting/columns.pxi"
include "_native/counting/row_entropies.pxi"
include "_native/counting/sparse_tables.pxi"
