# Codes for a column of labels: its distinct values, or levels, are numbered from 0.
#
# Values that lie within 256 of each other differ in their lowest byte, so one pass that keeps that
# byte finds their codes. Any other column goes through a hash table. If the table is row-major, a
# second such pass first gathers the lowest 32 bits, so that memory is not read once a column.

ctypedef fused label_t:  # signedness does not matter for telling values apart
    uint8_t
    int16_t
    int32_t
    int64_t
    float
    double

ctypedef fused low_bits_t:
    uint8_t
    uint32_t

cdef enum Pass:
    LOW_BYTES
    LOW_WORDS
    HASHING

cdef enum:
    BYTE_VALUES = 256
    # A task reads this many samples of this many columns:
    TASK_SAMPLES = 8192
    TASK_COLUMNS = 64
    CACHED_SAMPLES = 64  # of a row-major table, whose columns take turns while these stay in L1

cdef struct Column:
    const char* values
    Index stride
    Storage storage
    uint8_t* byte_codes
    bint is_centred  # its bytes stand for the values around its first, not for 0 to 255
    bint is_wide  # bytes cannot tell its values apart, so it has `wide_codes` instead
    bint exceeds_words  # nor can 32 bits
    uint32_t* wide_codes
    uint32_t* counts  # of each level, from malloc; NULL if that failed
    Index levels
    Index invalid_sample  # the first that is not a whole number, or -1

cdef struct Table:
    Column* column
    Index columns, samples
    Pass current


cdef inline label_t value_at(const label_t* values, Index stride, Index sample) noexcept nogil:
    return (<const label_t*>(<const char*>values + sample * stride))[0]


cdef inline uint64_t as_integer(label_t value) noexcept nogil:
    if label_t is float or label_t is double:
        return <int64_t>value if fabs(value) < 1e18 else 0
    else:
        return <int64_t>value


cdef inline bint keep_low_bits(
    const label_t* values, Index stride, low_bits_t* low_bits, bint centred, Index start, Index end
) noexcept nogil:
    """Return whether the values are whole, and in a range that their low bits can stand for.

    That range starts at 0, or is `centred` on the column's first value.
    """
    cdef uint64_t span = <uint64_t>1 << 8 * sizeof(low_bits_t), whole, offset_bits = 0
    cdef uint64_t lowest = as_integer(values[0]) - span // 2 if centred else 0
    cdef bint fractional = False
    for sample in range(start, end):
        value = value_at(values, stride, sample)
        whole = as_integer(value)
        low_bits[sample] = <low_bits_t>whole
        offset_bits |= whole - lowest
        if label_t is float or label_t is double:
            fractional |= <int64_t>whole != value
    return offset_bits < span and not fractional


cdef void rank_bytes(Column* column, Index samples) noexcept nogil:
    """Count each byte, and replace it by its rank among those that occur."""
    cdef uint32_t counts[4][BYTE_VALUES]  # in turn, so that equal neighbours do not wait
    cdef uint8_t ranks[BYTE_VALUES]
    cdef uint8_t* codes = column.byte_codes
    cdef bint has_gaps = False
    cdef Index sample
    memset(counts, 0, sizeof(counts))
    for sample in range(0, samples - 3, 4):
        counts[0][codes[sample]] += 1
        counts[1][codes[sample + 1]] += 1
        counts[2][codes[sample + 2]] += 1
        counts[3][codes[sample + 3]] += 1
    for sample in range(samples - samples % 4, samples):
        counts[0][codes[sample]] += 1
    for byte in range(BYTE_VALUES):
        count = counts[0][byte] + counts[1][byte] + counts[2][byte] + counts[3][byte]
        if count:
            has_gaps |= column.levels != byte
            ranks[byte], counts[0][column.levels] = column.levels, count
            column.levels += 1
    column.counts = <uint32_t*>malloc(column.levels * sizeof(uint32_t))
    if column.counts != NULL:
        memcpy(column.counts, counts[0], column.levels * sizeof(uint32_t))
    if has_gaps:
        for sample in range(samples):
            codes[sample] = ranks[codes[sample]]


cdef struct LevelIndex:  # a hash table with linear probing, at most half full
    uint32_t* slots  # a level's code plus 1, or 0
    uint64_t* keys  # by code
    uint32_t* counts  # by code
    int bits  # of a slot's number


cdef inline uint32_t* slot_for(const LevelIndex* index, uint64_t key) noexcept nogil:
    """The slot that holds this key, or the empty one where it belongs."""
    cdef uint64_t golden_ratio = 0x9E3779B97F4A7C15ULL, last = (<uint64_t>1 << index.bits) - 1
    cdef uint64_t slot = (key ^ key >> 32) * golden_ratio >> 64 - index.bits
    while index.slots[slot] and index.keys[index.slots[slot] - 1] != key:
        slot = slot + 1 & last
    return index.slots + slot


cdef bint double_index(LevelIndex* index, Index levels) noexcept nogil:
    """Return whether there was memory for it."""
    cdef size_t room = <size_t>1 << index.bits
    cdef void* keys = realloc(index.keys, room * sizeof(uint64_t))
    cdef void* counts = realloc(index.counts, room * sizeof(uint32_t))
    index.keys = index.keys if keys == NULL else <uint64_t*>keys
    index.counts = index.counts if counts == NULL else <uint32_t*>counts
    free(index.slots)
    index.slots, index.bits = <uint32_t*>calloc(2 * room, sizeof(uint32_t)), index.bits + 1
    if keys == NULL or counts == NULL or index.slots == NULL:
        return False
    for code in range(levels):
        slot_for(index, index.keys[code])[0] = code + 1
    return True


cdef void hash_values(const label_t* values, Column* column, Index samples) noexcept nogil:
    """Number the levels in the order in which they first occur."""
    cdef LevelIndex index = LevelIndex(slots=NULL, keys=NULL, counts=NULL, bits=8)
    cdef bint has_memory = double_index(&index, 0)
    cdef uint64_t key
    cdef double number
    cdef uint32_t code
    for sample in range(samples if has_memory else 0):
        if label_t is float or label_t is double:
            number = value_at(values, column.stride, sample) + 0.0  # which turns -0 into 0
            memcpy(&key, &number, sizeof(key))
        else:
            key = value_at(values, column.stride, sample)
        slot = slot_for(&index, key)
        if slot[0]:
            code = slot[0] - 1
            index.counts[code] += 1
        else:
            if label_t is float or label_t is double:
                if not isfinite(number) or floor(number) != number:
                    column.invalid_sample = sample
                    break
            code = column.levels
            slot[0], index.keys[code], index.counts[code] = code + 1, key, 1
            column.levels += 1
            if column.levels >> index.bits - 1 and not double_index(&index, column.levels):
                has_memory = False
                break
        column.wide_codes[sample] = code
    free(index.slots)
    free(index.keys)
    if has_memory:
        column.counts = index.counts
    else:
        free(index.counts)


cdef inline void read_as(
    const label_t* values, Column* column, Pass current, Index start, Index end
) noexcept nogil:
    """Several threads may find that a column does not fit, and all write the same."""
    if current == HASHING:
        hash_values(values, column, end)
    elif current == LOW_BYTES and not column.is_wide:
        if not keep_low_bits(
            values, column.stride, column.byte_codes, column.is_centred, start, end
        ):
            column.is_wide = True
    elif current == LOW_WORDS and column.is_wide and not column.exceeds_words:
        if not keep_low_bits(values, column.stride, column.wide_codes, True, start, end):
            column.exceeds_words = True


cdef void read_samples(Column* column, Pass current, Index start, Index end) noexcept nogil:
    if column.storage == UINT8:
        read_as(<const uint8_t*>column.values, column, current, start, end)
    elif column.storage == INT16:
        read_as(<const int16_t*>column.values, column, current, start, end)
    elif column.storage == INT32:
        read_as(<const int32_t*>column.values, column, current, start, end)
    elif column.storage == INT64:
        read_as(<const int64_t*>column.values, column, current, start, end)
    elif column.storage == FLOAT32:
        read_as(<const float*>column.values, column, current, start, end)
    else:
        read_as(<const double*>column.values, column, current, start, end)


cdef inline Index parts_of(Index count, Index part) noexcept nogil:
    return (count + part - 1) // part


cdef inline bint is_row_major(const Table* table) noexcept nogil:
    return table.columns > 1 and table.column[0].stride > 8


cdef void low_bits_task(void* context, Index task) noexcept nogil:
    cdef const Table* table = <const Table*>context
    cdef Index bands = parts_of(table.samples, TASK_SAMPLES)
    cdef Index first = task // bands * TASK_COLUMNS, start = task % bands * TASK_SAMPLES
    cdef Index end = min(start + TASK_SAMPLES, table.samples)
    cdef Index at_once = CACHED_SAMPLES if is_row_major(table) else TASK_SAMPLES
    while start < end:
        for number in range(first, min(first + TASK_COLUMNS, table.columns)):
            read_samples(&table.column[number], table.current, start, min(start + at_once, end))
        start += at_once


cdef void codes_task(void* context, Index number) noexcept nogil:
    cdef const Table* table = <const Table*>context
    cdef Column* column = &table.column[number]
    if not column.is_wide:
        rank_bytes(column, table.samples)
        return
    if table.current == LOW_WORDS and not column.exceeds_words:
        column.values, column.storage = <const char*>column.wide_codes, INT32
        column.stride = sizeof(int32_t)
    read_samples(column, HASHING, 0, table.samples)
