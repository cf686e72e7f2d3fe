# What the engine offers to other extension modules, in the capsule `fastinfo._engine.runtime`.

from fastinfo._native.job.job cimport KernelModule, Services


cdef struct Runtime:
    const Services* services
    # These two change with the instruction set. A kernel has the same number in every module.
    const KernelModule* float_kernels
    const KernelModule* double_kernels
