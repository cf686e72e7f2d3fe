# Rows of different lengths that lie end to end, as in a CSR matrix. `offsets` is always a
# contiguous array of np.intp that does not decrease: row r runs from offsets[r] to offsets[r + 1].

ctypedef fused position_t:
    int32_t
    int64_t

cdef enum:
    LENGTH_CLASSES = 256
    PADDED_BYTES_PER_TASK = 1 << 15


cdef inline int length_class(Index length) noexcept nogil:
    """There are four to an octave, so padding a row to the longest of its class adds under 25%."""
    cdef double as_float = length | 3
    cdef uint64_t bits
    memcpy(&bits, &as_float, sizeof(bits))
    return (bits >> 50) - (1023 << 2)  # the exponent, and two bits of the mantissa


def rows_by_length(cnp.ndarray offsets):
    """Return a list of (row numbers, their greatest length), each for rows of about one length."""
    cdef const Index* offset = <const Index*>offsets.data
    cdef Index rows = len(offsets) - 1, start = 0
    cdef Index places[LENGTH_CLASSES]
    cdef Index longest[LENGTH_CLASSES]
    cdef cnp.ndarray numbers = np.empty(rows, np.intp)
    memset(places, 0, sizeof(places))
    memset(longest, 0, sizeof(longest))
    for row in range(rows):
        length = offset[row + 1] - offset[row]
        kind = length_class(length)
        places[kind], longest[kind] = places[kind] + 1, max(longest[kind], length)
    groups = []
    for kind in range(LENGTH_CLASSES):
        size, places[kind] = places[kind], start
        if size:
            groups.append((numbers[start:start + size], longest[kind]))
        start += size
    for row in range(rows):
        kind = length_class(offset[row + 1] - offset[row])
        (<Index*>numbers.data)[places[kind]] = row
        places[kind] += 1
    return groups


cdef struct Padding:
    const char* values
    const Index* offsets
    const Index* numbers
    char* padded
    Index itemsize, rows, row_bytes, rows_per_task


cdef void padding_task(void* context, Index task) noexcept nogil:
    cdef Padding job = (<const Padding*>context)[0]
    cdef Index first = task * job.rows_per_task, last = min(first + job.rows_per_task, job.rows)
    memset(job.padded + first * job.row_bytes, 0, (last - first) * job.row_bytes)
    for row in range(first, last):
        start, end = job.offsets[job.numbers[row]], job.offsets[job.numbers[row] + 1]
        memcpy(
            job.padded + row * job.row_bytes, job.values + start * job.itemsize,
            (end - start) * job.itemsize,
        )


def pad_rows(cnp.ndarray values, cnp.ndarray offsets, cnp.ndarray numbers, cnp.ndarray padded):
    """Copy these rows of contiguous `values` into the matrix `padded`, and fill up with zeros."""
    cdef Index itemsize = values.dtype.itemsize, row_bytes = padded.shape[1] * itemsize
    cdef Padding job = Padding(
        values=values.data, offsets=<const Index*>offsets.data, numbers=<const Index*>numbers.data,
        padded=padded.data, itemsize=itemsize, rows=len(numbers), row_bytes=row_bytes,
        rows_per_task=PADDED_BYTES_PER_TASK // (row_bytes + 1) + 1,
    )
    tasks = parts_of(job.rows, job.rows_per_task)
    share_out(padding_task, &job, tasks, nanoseconds=job.rows * (10 + row_bytes / 8.0))


cdef bint repeats_within_rows(
    const position_t* columns, const Index* offsets, Index rows, uint32_t* last_row, uint64_t mask
) noexcept nogil:
    cdef bint found = False
    for row in range(rows):
        for entry in range(offsets[row], offsets[row + 1]):
            found |= last_row[columns[entry] & mask] == <uint32_t>row + 1
            last_row[columns[entry] & mask] = row + 1
    return found


def may_repeat(cnp.ndarray columns, cnp.ndarray offsets, int bits):
    """Whether some row has two `columns` (int32 or int64) that agree in their lowest `bits`."""
    cdef cnp.ndarray last_row = np.zeros(1 << bits, np.uint32)
    cdef const Index* offset = <const Index*>offsets.data
    cdef Index rows = len(offsets) - 1
    cdef uint32_t* marks = <uint32_t*>last_row.data
    cdef uint64_t mask = len(last_row) - 1
    if columns.dtype.itemsize == 4:
        return repeats_within_rows(<const int32_t*>columns.data, offset, rows, marks, mask)
    return repeats_within_rows(<const int64_t*>columns.data, offset, rows, marks, mask)


cdef struct Sum:  # value + error has about twice the digits of a double
    double value, error


cdef inline void add_to(Sum* total, double term) noexcept nogil:
    """Knuth's two-sum."""
    cdef double value = total.value + term
    cdef double taken = value - total.value
    total.error += (total.value - (value - taken)) + (term - taken)
    total.value = value


def expected_counts(
    cnp.ndarray columns, cnp.ndarray offsets, cnp.ndarray row_totals, cnp.ndarray column_totals
):
    """The product of each stored cell's two totals, and last the sum of that over all other cells.

    `columns` are of np.intp and the totals of float64. The other cells' share of a row is a
    difference of sums, which are compensated, as it may be tiny.
    """
    cdef const Index* column = <const Index*>columns.data
    cdef const Index* offset = <const Index*>offsets.data
    cdef const double* of_row = <const double*>row_totals.data
    cdef const double* of_column = <const double*>column_totals.data
    cdef Index rows = len(row_totals), width = len(column_totals), cells = offset[rows]
    cdef cnp.ndarray result = np.empty(cells + 1)
    cdef double* expected = <double*>result.data
    cdef Sum total = Sum(0, 0), elsewhere = Sum(0, 0), rest
    with nogil:
        for each in range(width):
            add_to(&total, of_column[each])
        for row in range(rows):
            rest = total
            for cell in range(offset[row], offset[row + 1]):
                expected[cell] = of_row[row] * of_column[column[cell]]
                add_to(&rest, -of_column[column[cell]])
            if offset[row + 1] - offset[row] < width:
                add_to(&elsewhere, of_row[row] * max(rest.value + rest.error, 0.0))
        expected[cells] = elsewhere.value + elsewhere.error
    return result
