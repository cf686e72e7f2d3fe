# The joint table of two coded columns, as two rows whose KL divergence is the mutual information:
# each cell's count, and the product of its two marginal counts.
#
# Cells that hold nothing add only to the second row's total, so one last entry can stand for all of
# them. The rows then have at most one entry more than there are samples.

ctypedef fused first_code_t:
    uint8_t
    uint32_t

ctypedef fused second_code_t:
    uint8_t
    uint32_t

cdef enum:
    MOST_DENSE_CELLS = 1 << 16  # a cell's number fits 16 bits
    MOST_COPIED_CELLS = 1024  # four copies of such a table fit in L1
    NUMBERED_AT_ONCE = 512

cdef struct Cells:
    double* observed
    double* expected


cdef inline void count_block(
    const first_code_t* first, const second_code_t* second, Index samples, uint16_t columns,
    uint32_t* table, Index copy_step,
) noexcept nogil:
    """Neighbours go to different copies of the table, so that equal ones do not wait in line."""
    cdef uint16_t cell[NUMBERED_AT_ONCE]
    cdef Index i
    for i in range(samples):  # a loop of its own, which the compiler can vectorise
        cell[i] = <uint16_t>first[i] * columns + <uint16_t>second[i]
    for i in range(0, samples - 3, 4):
        table[cell[i]] += 1
        (table + copy_step)[cell[i + 1]] += 1
        (table + 2 * copy_step)[cell[i + 2]] += 1
        (table + 3 * copy_step)[cell[i + 3]] += 1
    for i in range(samples - samples % 4, samples):
        table[cell[i]] += 1


cdef Index count_densely(
    const first_code_t* first, const second_code_t* second, const Column* rows,
    const Column* columns, Index samples, Cells cells,
) noexcept nogil:
    """Write every cell. Returns their number, or -1 for want of memory."""
    cdef Index size = rows.levels * columns.levels, start = 0, cell = 0
    cdef Index copies = 4 if size <= MOST_COPIED_CELLS else 1, step = size if copies > 1 else 0
    cdef uint32_t* table = <uint32_t*>calloc(copies * size, sizeof(uint32_t))
    if table == NULL:
        return -1
    while start + NUMBERED_AT_ONCE <= samples:
        count_block(first + start, second + start, NUMBERED_AT_ONCE, columns.levels, table, step)
        start += NUMBERED_AT_ONCE
    count_block(first + start, second + start, samples - start, columns.levels, table, step)
    for row in range(rows.levels):
        for column in range(columns.levels):
            for copy in range(copies):
                cells.observed[cell] += table[copy * size + cell]
            cells.expected[cell] = <double>rows.counts[row] * columns.counts[column]
            cell += 1
    free(table)
    return size


cdef Index count_sparsely(
    const first_code_t* first, const second_code_t* second, const Column* rows,
    const Column* columns, Index samples, Cells cells,
) noexcept nogil:
    """Sort the samples by row, then tally one row at a time. Returns the entries written, or -1."""
    cdef uint32_t* by_row = <uint32_t*>calloc(
        samples + rows.levels + columns.levels, sizeof(uint32_t)
    )
    if by_row == NULL:
        return -1
    cdef uint32_t* ends = by_row + samples
    cdef uint32_t* tally = ends + rows.levels
    cdef uint64_t expected, unseen = <uint64_t>samples * <uint64_t>samples
    cdef Index sample, start = 0, written = 0
    for row in range(1, rows.levels):
        ends[row] = ends[row - 1] + rows.counts[row - 1]
    for sample in range(samples):
        by_row[ends[first[sample]]] = second[sample]
        ends[first[sample]] += 1
    for row in range(rows.levels):
        for sample in range(start, ends[row]):
            tally[by_row[sample]] += 1
        # A cell's first sample takes its tally. The entries of the others are written over.
        for sample in range(start, ends[row]):
            column = by_row[sample]
            count, tally[column] = tally[column], 0
            expected = <uint64_t>rows.counts[row] * columns.counts[column] * (count != 0)
            cells.observed[written], cells.expected[written] = count, expected
            unseen -= expected
            written += count != 0
        start = ends[row]
    cells.observed[written], cells.expected[written] = 0, unseen
    free(by_row)
    return written + 1


cdef inline Index count_codes(
    const first_code_t* first, const second_code_t* second, const Column* rows,
    const Column* columns, Index samples, Cells cells,
) noexcept nogil:
    if <double>rows.levels * columns.levels <= min(samples, MOST_DENSE_CELLS):
        return count_densely(first, second, rows, columns, samples, cells)
    return count_sparsely(first, second, rows, columns, samples, cells)


cdef Index count_pair(const Column* a, const Column* b, Index samples, Cells cells) noexcept nogil:
    """The transposed table has the same information, so the rows are the coarser column's."""
    if a.is_wide > b.is_wide or (a.is_wide == b.is_wide and a.levels > b.levels):
        a, b = b, a
    if a.is_wide:
        return count_codes(a.wide_codes, b.wide_codes, a, b, samples, cells)
    if b.is_wide:
        return count_codes(a.byte_codes, b.wide_codes, a, b, samples, cells)
    return count_codes(a.byte_codes, b.byte_codes, a, b, samples, cells)


cdef struct Pairs:
    const Table* x
    const Table* y
    const Index* x_numbers
    const Index* y_numbers
    Cells cells  # zeros, with a row for each pair
    Index width
    Index* written  # for each pair


cdef void pair_task(void* context, Index pair) noexcept nogil:
    cdef const Pairs* pairs = <const Pairs*>context
    cdef Index offset = pair * pairs.width
    pairs.written[pair] = count_pair(
        &pairs.x.column[pairs.x_numbers[pair]], &pairs.y.column[pairs.y_numbers[pair]],
        pairs.x.samples, Cells(pairs.cells.observed + offset, pairs.cells.expected + offset),
    )
