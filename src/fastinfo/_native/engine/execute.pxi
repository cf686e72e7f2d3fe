# Running a call that is ready, of any form, and turning its outcome into an error.

cdef enum:
    KEEPS_GIL = 4096  # fewer elements take less time than getting the GIL back may

cdef double SMALLEST_POSITIVE = 5e-324


cdef int attempt(Call* call, list arrays) except -1:
    """Return the job's Outcome. A Job is too large for a small stack, so it goes in scratch."""
    cdef const KernelModule* module = (
        loaded.double_kernels if call.in_double else loaded.float_kernels
    )
    cdef Outcome outcome
    cdef Layout* layout = <Layout*>take_scratch()
    if layout == NULL:
        return OUT_OF_MEMORY
    cdef Job* job = &layout.job
    try:
        lay_out(layout, call, arrays)
        job.kernel, job.services = &module.kernels[call.kernel], &services
        job.options, job.threads = call.options, usable_threads()
        job.prepares, job.ignores_labels = call.prepares, call.ignores_labels
        job.sums_results = call.sums_results
        if call.form == PAIRS:
            job.single_pair = &module.kernels[call.single_pair]
            job.symmetric = arrays[INPUT] is arrays[SECOND_INPUT]
        if job.rows.size * job.classes.size < KEEPS_GIL:
            outcome = module.run(job)
        else:
            with nogil:
                outcome = module.run(job)
        call.total[0], call.total[1] = job.total[0], job.total[1]
        return outcome
    finally:
        return_scratch(<char*>layout)


cdef int execute(Call* call, list arrays) except -1:
    """Run the call. Return DONE, or the Outcome with which the kernel refused a value."""
    cdef int outcome, k
    misfits = None  # outputs that kernels cannot write: unaligned, or in another byte order
    for k in range(OUTPUT, SECOND_OUTPUT + 1):
        if is_set(arrays, k) and not PyArray_ISBEHAVED_RO(raw(arrays[k])):
            misfits = (misfits or []) + [(k, arrays[k])]
            arrays[k] = as_array(arrays[k], "out")
    outcome = attempt(call, arrays)
    # A second attempt is safe unless the first may have overwritten part of an input.
    if outcome == OUT_OF_MEMORY and release_kept_blocks() and not call.writes_out:
        outcome = attempt(call, arrays)
    if outcome == INTERRUPTED:
        raise_pending()
    if outcome == OUT_OF_MEMORY:
        raise MemoryError(f"no working memory for {name_of(call)}")
    if outcome == DONE and misfits is not None:
        for k, destination in misfits:
            destination[...] = arrays[k]
    return outcome


cdef object checked_sum(array, double lowest):
    """The sum of an array in double precision, or None if it has a value below `lowest`."""
    cdef Call call
    arrays = begin(&call, CHECKED_SUM, (array,), ("an input",))
    set_axes(&call, ELEMENTWISE)
    call.in_double = call.sums_results = True
    call.options.lowest_valid = lowest
    return finish(arrays, call.total[0] if execute(&call, arrays) == DONE else None)


cdef object negative_probability(const Call* call, list arrays, tuple names):
    """The error for a call that the kernel refused, naming the input at fault."""
    first_is_valid = checked_sum(arrays[INPUT], 0) is not None
    name = names[1] if first_is_valid and len(names) > 1 else names[0]
    return _errors.negative_probability(name_of(call), name)
