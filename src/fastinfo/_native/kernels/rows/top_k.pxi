# top_k: each row's k likeliest classes, best first, with their log-probabilities.

from fastinfo._native.maths.normaliser cimport log_total


cdef enum:
    # Each of these points to the first of a row's k results, which are contiguous.
    BEST_CLASSES = RESULT
    BEST_LOG_PROBS = RESULT + 1


cdef void rank_row(Batch* batch, const WholeRow* row) noexcept nogil:
    cdef Index k = batch.run.job.options.top_k, ranked = 0
    cdef int64_t* classes = <int64_t*>row_operand(batch, BEST_CLASSES, row)
    cdef real log_winner = -(<const real*>batch.results[0])[row.number], peak
    cdef real* found = <real*>row.space
    cdef Selection best
    if log_winner != log_winner:  # as in NumPy and PyTorch, NaN counts as the greatest value
        for i in range(batch.classes):
            if row.values[i] != row.values[i] and ranked < k:
                classes[ranked] = i
                ranked += 1
    if ranked < k:
        best = select_best(row.values, batch.classes, k - ranked, row.space)
        sort(best.candidates, best.candidates + best.count)
        for i in range(k - ranked):
            classes[ranked + i] = best.candidates[i].second
    peak = row.values[classes[0]]
    for i in range(k):
        found[i] = (row.values[classes[i]] - peak) * batch.settings.inverse_temperature + log_winner
    write_row_results(batch, BEST_LOG_PROBS, row, found, k)


cdef void top_k(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    rows = normalise(batch, find_normalisers)
    for group in range(batch.groups):
        batch.results[0][group] = log_total(&rows[group])
    for_each_whole_row(batch, rank_row, selection_bytes(batch.classes, batch.run.job.options.top_k))


register("top_k", top_k, contract(cost=1.5, needs_whole_rows=True))
