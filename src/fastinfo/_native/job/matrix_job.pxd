# A job for the kernels that work on whole matrices. Their `compute` takes one in place of a Batch.

from fastinfo._native.job.job cimport Job, Kernel, Outcome


# For a stack of matrices, job.rows is the stack, and job.classes.dim holds a matrix's two axes:
# first along its lines, then between them. For pairs of rows, job.classes.dim[0] is the classes,
# and job.rows.dim holds the rows of SECOND_INPUT, then those of INPUT.
cdef struct MatrixJob:
    Job* job
    const Kernel* single_pair  # the same measure for pairs that a pairwise kernel cannot handle
    bint symmetric  # INPUT is SECOND_INPUT
    Outcome outcome
