# What the measures need to know of a CSR matrix. `offsets` is its indptr, as a contiguous array of
# np.intp that has been checked: row r runs from offsets[r] to offsets[r + 1].

ctypedef fused position_t:
    int32_t
    int64_t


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
