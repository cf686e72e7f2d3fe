# The k greatest values of a row, found by reading it once.
#
# Deal the classes out in turn to at least k groups. The k-th greatest of the groups' maxima is a
# lower bound for the row's k-th greatest value and, with four groups for each of the k, only about
# 1.15 k classes reach it, whether the row is sorted or shuffled. To find those without reading the
# row again, it is seen as panels of DEPTH lines with a column for each group, and each column's
# maximum is noted.

from libcpp.utility cimport pair


cdef extern from "<algorithm>" namespace "std" nogil:
    void nth_element[Pointer](Pointer first, Pointer nth, Pointer end)
    void sort[Pointer](Pointer first, Pointer end)

cdef extern from *:
    int lowest_bit "__builtin_ctz"(unsigned flags) nogil
    int count_bits "__builtin_popcount"(unsigned flags) nogil

cdef enum:
    DEPTH = 8
    FEW_CLASSES = 32  # so few that comparing every pair is quicker

# Minus a class's value, and the class: in ascending order the best is first, and ties go by class.
ctypedef pair[real, Index] Candidate

cdef struct Selection:
    Index k, groups, capacity
    Index count  # of candidates
    Index ties  # how many more candidates may equal the bound
    real bound  # no lower value is among the k greatest
    Candidate* candidates


cdef inline Index groups_for(Index classes, Index k) noexcept nogil:
    return round_up(min(max(4 * k, min(classes // 64, 128)), classes))


cdef inline Index capacity_for(Index classes, Index k) noexcept nogil:
    return min(2 * k + 64, classes + 1)


cdef inline Index selection_bytes(Index classes, Index k) noexcept nogil:
    cdef Index groups = groups_for(classes, k)
    return (
        capacity_for(classes, k) * sizeof(Candidate) + groups // WIDTH * sizeof(Index)
        + (2 * groups + classes // DEPTH) * sizeof(real)
    )


cdef inline Lanes load_or(const real* values, Index count, real padding) noexcept nogil:
    """The first `count` values, which may be any number, and then the padding."""
    if count >= WIDTH:
        return load(values)
    if count <= 0:
        return splat(padding)
    return where(first_lanes(count), load_first(values, count), splat(padding))


cdef void find_column_maxima(
    const real* values, Index classes, Index groups, real* column_maxima, real* group_maxima
) noexcept nogil:
    """The maxima pass over NaN."""
    cdef Index start = 0, at
    fill(group_maxima, -INF, groups)
    while start < classes:
        for vector in range(groups // WIDTH):
            column = vector * WIDTH
            top: Lanes = splat(-INF)
            at = start + column
            if at + (DEPTH - 1) * groups + WIDTH <= classes:
                for line in range(DEPTH):
                    top = maximum(load(values + at + line * groups), top)
            else:
                while at < classes:
                    top = maximum(load_or(values + at, classes - at, -INF), top)
                    at += groups
            store(column_maxima + column, top)
            store(group_maxima + column, maximum(top, load(group_maxima + column)))
        start += DEPTH * groups
        column_maxima += groups


cdef void keep_best(Selection* best) noexcept nogil:
    """Cut the candidates down to k, the worst of them last. A later class must beat that one."""
    nth_element(best.candidates, best.candidates + best.k - 1, best.candidates + best.count)
    best.count, best.ties, best.bound = best.k, 0, -best.candidates[best.k - 1].first


cdef inline unsigned reaching(const Selection* best, Lanes x) noexcept nogil:
    return lane_flags(x >= best.bound if best.ties else x > best.bound)


cdef inline void consider(Selection* best, real value, Index index) noexcept nogil:
    """Classes must come in order, since of those that tie only the first k are kept."""
    if value > best.bound or value == best.bound and best.ties:
        best.ties -= value == best.bound
        best.candidates[best.count].first, best.candidates[best.count].second = -value, index
        best.count += 1
        if best.count == best.capacity:
            keep_best(best)


cdef void search_panel(
    Selection* best, const real* values, Index start, Index classes, const real* column_maxima,
    Index* columns,
) noexcept nogil:
    cdef Index found = 0, at
    cdef unsigned flags
    for vector in range(best.groups // WIDTH):
        columns[found] = vector * WIDTH
        found += reaching(best, load(column_maxima + vector * WIDTH)) != 0
    for line in range(DEPTH if found else 0):
        for i in range(found):
            at = start + line * best.groups + columns[i]
            flags = reaching(best, load_or(values + at, classes - at, NOT_A_NUMBER))
            while flags:
                consider(best, values[at + lowest_bit(flags)], at + lowest_bit(flags))
                flags &= flags - 1


cdef void rank_by_pairs(Selection* best, const real* values, Index classes) noexcept nogil:
    """A class's place is the number of classes that beat it, which takes no branch to find."""
    cdef unsigned above, equal
    for i in range(classes):
        above = equal = 0
        for vector in range(ceil_div(classes, WIDTH)):
            x: Lanes = load_or(values + vector * WIDTH, classes - vector * WIDTH, NOT_A_NUMBER)
            above |= lane_flags(x > values[i]) << vector * WIDTH
            equal |= lane_flags(x == values[i]) << vector * WIDTH
        if equal:  # NaN does not even equal itself
            place = count_bits(above | (equal & ((1U << i) - 1)))
            best.candidates[place].first, best.candidates[place].second = -values[i], i
            best.count += 1
    best.count = min(best.count, best.k)


cdef Selection select_best(const real* values, Index classes, Index k, char* space) noexcept nogil:
    """Candidates, in no order, that include the k best classes of those that are not NaN."""
    cdef Selection best = Selection(
        k=k, groups=groups_for(classes, k), capacity=capacity_for(classes, k), count=0, ties=k,
        bound=0, candidates=<Candidate*>space,
    )
    if classes <= FEW_CLASSES:
        rank_by_pairs(&best, values, classes)
        return best
    cdef Index* columns = <Index*>(best.candidates + best.capacity)
    cdef real* group_maxima = <real*>(columns + best.groups // WIDTH)
    cdef real* column_maxima = group_maxima + best.groups
    cdef Index start = 0
    find_column_maxima(values, classes, best.groups, column_maxima, group_maxima)
    nth_element(group_maxima, column_maxima - k, column_maxima)
    best.bound = column_maxima[-k]
    while start < classes:
        search_panel(&best, values, start, classes, column_maxima + start // DEPTH, columns)
        start += DEPTH * best.groups
    return best
