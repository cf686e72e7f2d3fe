# Coded columns as Python sees them.

cdef dict STORAGE_OF_INTEGERS = {1: UINT8, 2: INT16, 4: INT32, 8: INT64}  # by their size
cdef dict STORAGE_OF_FLOATS = {4: FLOAT32, 8: FLOAT64}


cdef class CodedColumns:
    """The codes and counts of columns of labels.

    `blocks` are aligned matrices of native booleans, integers, float32 or float64. All have the
    same number of rows, from 1 to 2^32 - 1, and their columns are numbered in order.
    """

    cdef Table table
    cdef cnp.ndarray byte_codes, wide_codes
    cdef readonly cnp.ndarray levels  # how many each column has
    cdef readonly tuple invalid  # the first (column, sample) that is no whole number, or None

    def __cinit__(self, list blocks):
        cdef Index samples = len(blocks[0]), columns = sum([block.shape[1] for block in blocks])
        cdef Table* table = &self.table
        table.column = <Column*>calloc(max(columns, 1), sizeof(Column))
        if table.column == NULL:
            raise MemoryError
        table.columns, table.samples, table.current = columns, samples, LOW_BYTES
        self.byte_codes = np.empty((columns, samples), np.uint8)
        self.point_at(blocks)
        tasks = parts_of(samples, TASK_SAMPLES) * parts_of(columns, TASK_COLUMNS)
        share_out(low_bits_task, table, tasks, nanoseconds=samples * columns)

        wide = [number for number in range(columns) if table.column[number].is_wide]
        self.wide_codes = np.empty((len(wide), samples), np.uint32)
        for row, number in enumerate(wide):
            table.column[number].wide_codes = <uint32_t*>cnp.PyArray_GETPTR2(
                self.wide_codes, row, 0
            )
        if wide and is_row_major(table):
            table.current = LOW_WORDS
            share_out(low_bits_task, table, tasks, nanoseconds=samples * len(wide))
        share_out(codes_task, table, columns, nanoseconds=samples * (columns + 4 * len(wide)))

        self.levels = np.array([table.column[number].levels for number in range(columns)], np.intp)
        for number in range(columns):
            if table.column[number].counts == NULL:
                raise MemoryError
            if self.invalid is None and table.column[number].invalid_sample >= 0:
                self.invalid = number, table.column[number].invalid_sample

    def __dealloc__(self):
        for number in range(self.table.columns):
            free(self.table.column[number].counts)
        free(self.table.column)

    cdef int point_at(self, list blocks) except -1:
        """Describe each column, and let its first samples choose what its bytes stand for."""
        cdef cnp.ndarray block
        cdef Column* column = self.table.column
        cdef Storage storage
        for block in blocks:
            storages = STORAGE_OF_FLOATS if block.dtype.kind == "f" else STORAGE_OF_INTEGERS
            storage = storages[block.dtype.itemsize]
            for within in range(block.shape[1]):
                column.values = <const char*>cnp.PyArray_GETPTR2(block, 0, within)
                column.stride, column.storage, column.invalid_sample = block.strides[0], storage, -1
                column.byte_codes = <uint8_t*>cnp.PyArray_GETPTR2(
                    self.byte_codes, column - self.table.column, 0
                )
                read_samples(column, LOW_BYTES, 0, min(self.table.samples, CACHED_SAMPLES))
                column.is_centred, column.is_wide = column.is_wide, False
                column += 1
        return 0

    def codes(self, Index number):
        """One column's code for each sample."""
        if not self.table.column[number].is_wide:
            return self.byte_codes[number]
        offset = self.table.column[number].wide_codes - <uint32_t*>self.wide_codes.data
        return self.wide_codes[offset // self.table.samples]

    def counts(self):
        """The count of every level, one column after another."""
        cdef cnp.ndarray counts = np.empty(self.levels.sum(), np.uint32)
        cdef uint32_t* to = <uint32_t*>counts.data
        for number in range(self.table.columns):
            column = &self.table.column[number]
            memcpy(to, column.counts, column.levels * sizeof(uint32_t))
            to += column.levels
        return counts

    def joint_tables(self, CodedColumns other, own_numbers, other_numbers, Index most_cells):
        """Return the observed and the expected counts, with a row for each pair of columns.

        No pair may have more than `most_cells` cells, unless that is the number of samples.
        """
        cdef cnp.ndarray x_numbers = np.ascontiguousarray(own_numbers, np.intp)
        cdef cnp.ndarray y_numbers = np.ascontiguousarray(other_numbers, np.intp)
        cdef Index count = len(x_numbers)
        cdef cnp.ndarray observed = np.zeros((count, most_cells + 1))
        cdef cnp.ndarray expected = np.zeros((count, most_cells + 1))
        cdef cnp.ndarray written = np.empty(count, np.intp)
        cdef Pairs pairs = Pairs(
            x=&self.table, y=&other.table,
            x_numbers=<const Index*>x_numbers.data, y_numbers=<const Index*>y_numbers.data,
            cells=Cells(<double*>observed.data, <double*>expected.data), width=most_cells + 1,
            written=<Index*>written.data,
        )
        share_out(pair_task, &pairs, count, nanoseconds=count * (self.table.samples + 100.0))
        if written.min() < 0:
            raise MemoryError
        return observed[:, :written.max()], expected[:, :written.max()]
