# Mutual information: the divergence of a table p from e, the product of its marginals.
#
# It sums p log(p / e) - p + e, which is never negative, from the exact difference p - e. Rounded
# marginals leave that difference with small sums over each line and each column. To second order
# they add known squares, which are taken off.

from fastinfo._native.maths.elementary cimport (
    Sum, add_to, empty_sum, exponent_of, or_nan, power_of_two,
)
from fastinfo._native.maths.terms cimport (
    DIVERGENCE, IMBALANCE, RESCUE_EXPONENT, above_zero, divergence_term, excess_of, without_excess,
)

cdef extern from *:
    # Tables are scaled to a total near 2^this, which leaves the most room below for products.
    const int TABLE_EXPONENT "(lanes::EXPONENT_BIAS - 7)"

cdef enum:
    REMEMBERED_STRIPS = 4  # with more than this, the columns' totals are found a second time
    LINE_TOTAL = 0
    COLUMN_EXCESS = 0

cdef enum TablePass:
    SURVEY
    COLUMNS_AGAIN
    COMPARE

cdef struct TableLines:
    Sum total, divergence
    Lanes lowest, residual

cdef struct Table:
    Matrix* matrix
    TablePass action
    Index strip, parts
    Lanes rescue, scale  # powers of two: for the marginals, and then for the comparison
    Lanes total
    const Lanes* columns  # this strip's totals
    Lanes* sums  # by vector: what this part's lines add to each column
    Lanes share  # of each line being swept in the total


cdef inline void marginal_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Table* table = <const Table*>at.row
    x: Lanes = read(at, INPUT)
    add_product(totals, LINE_TOTAL, x, table.rescue)
    take_in(totals, x)
    table.sums[at.vector] = mul_add(x, table.rescue, table.sums[at.vector])


cdef inline void dependence_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Table* table = <const Table*>at.row
    x: Lanes = read(at, INPUT) * table.rescue
    column: Lanes = table.columns[at.vector] * table.scale
    share: Lanes = per_row(at, &table.share)
    difference: Lanes = exact_mul_add(-share, column, x * table.scale)
    p, expected = above_zero(x, table.scale), above_zero(column, share)
    add(totals, DIVERGENCE, divergence_term(p, expected, difference))
    add(totals, IMBALANCE, difference)
    table.sums[at.vector] = table.sums[at.vector] + difference


cdef inline void column_excess_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Table* table = <const Table*>at.row
    column: Lanes = table.columns[at.vector] * table.scale
    add(totals, COLUMN_EXCESS, excess_of(table.sums[at.vector], column))


cdef void sweep_part(const void* whole, Matrix* matrix, Index part) noexcept nogil:
    cdef const Stack* stack = matrix.stack
    cdef Table table = (<const Table*>whole)[0]
    cdef const Tile* tile
    cdef TableLines* lines
    table.sums += part * STRIP_VECTORS
    for vector in range(strip_vectors(stack)):
        table.sums[vector] = splat(0)
    for band in range(stack.bands * part // table.parts, stack.bands * (part + 1) // table.parts):
        tile = open_band(matrix, band, table.strip)
        for group in range(tile.groups):
            lines = <TableLines*>matrix.by_group + matrix.first_group + group
            if table.action == COMPARE:
                table.share = lines.total.value / table.total
                totals: Totals = sweep(
                    tile, group, dependence_step, &table, TWO_SUMS | PREFETCH_INPUT
                )
                add_to(&lines.divergence, totals.sum[DIVERGENCE])
                lines.residual = lines.residual + totals.sum[IMBALANCE]
            else:
                totals = sweep(tile, group, marginal_step, &table, ONE_SUM | LOW)
                if table.action == SURVEY:
                    add_to(&lines.total, totals.sum[LINE_TOTAL])
                    lines.lowest = minimum(totals.low, lines.lowest)


cdef void sweep_strip(Table* table, TablePass action, Index strip) noexcept nogil:
    """Leave each column's total in `columns` or, when comparing, its residual in `sums`."""
    cdef const Stack* stack = table.matrix.stack
    cdef Lanes* columns = <Lanes*>by_position(table.matrix)
    columns += strip % REMEMBERED_STRIPS * STRIP_VECTORS
    table.action, table.strip, table.columns = action, strip, columns
    for_each_part(table.matrix, table.parts, sweep_part, table)
    for vector in range(strip_vectors(stack)):
        total: Lanes = table.sums[vector]
        for part in range(1, table.parts):
            total = total + table.sums[part * STRIP_VECTORS + vector]
        (table.sums if action == COMPARE else columns)[vector] = total


cdef void survey_table(Table* table) noexcept nogil:
    """Find the marginals and the total, and refuse negative counts."""
    cdef Matrix* matrix = table.matrix
    cdef const Stack* stack = matrix.stack
    cdef TableLines* lines = <TableLines*>matrix.by_group
    total: Sum = empty_sum()
    lowest: Lanes = splat(0)
    for group in range(stack.groups):
        lines[group] = TableLines(empty_sum(), empty_sum(), splat(0), splat(0))
    for strip in range(stack.strips):
        if not gives_up(matrix):
            sweep_strip(table, SURVEY, strip)
    for group in range(stack.groups):
        add_to(&total, of_real_lines(matrix, group, lines[group].total.value))
        lowest = minimum(of_real_lines(matrix, group, lines[group].lowest), lowest)
    if lane_flags(lowest < 0):
        stack.run.outcome.store(NEGATIVE_INPUT)
    table.total = over_lines(matrix, total.value)


cdef void measure_table(Matrix* matrix, Lanes* results) noexcept nogil:
    cdef const Stack* stack = matrix.stack
    cdef const TableLines* lines = <TableLines*>matrix.by_group
    cdef Table table
    table.matrix, table.rescue, table.parts = matrix, splat(1), count_parts(stack)
    table.sums = <Lanes*>(matrix.scratch + STACK_BUFFER_BYTES)
    survey_table(&table)
    # Sums may have overflowed, or lost subnormal terms.
    small: Mask = table.total < 2.0 ** -10
    large: Mask = ~(table.total < INF)
    if lane_flags((small | large) & first_lanes(matrix.count)):
        table.rescue = power_of_two(only(small, splat(100)) - only(large, splat(RESCUE_EXPONENT)))
        survey_table(&table)
    exponent: Lanes = splat(TABLE_EXPONENT) - exponent_of(table.total)
    table.scale = power_of_two(minimum(exponent, splat(EXPONENT_BIAS)))
    mass: Lanes = table.total * table.scale

    column_excess: Lanes = splat(0)
    for strip in range(stack.strips):
        if gives_up(matrix):
            return
        if stack.strips > REMEMBERED_STRIPS:
            sweep_strip(&table, COLUMNS_AGAIN, strip)
        sweep_strip(&table, COMPARE, strip)
        matrix.tile.length = min(stack.strip_length, stack.length - strip * stack.strip_length)
        column_excess = column_excess + over_positions(matrix, column_excess_step, &table)
    divergence: Sum = empty_sum()
    residual: Lanes = splat(0)
    line_excess: Lanes = splat(0)
    for group in range(stack.groups):
        own: Lanes = of_real_lines(matrix, group, lines[group].residual)
        residual = residual + own
        line_excess = line_excess + excess_of(own, lines[group].total.value * table.scale)
        add_to(&divergence, of_real_lines(matrix, group, lines[group].divergence.value))
    # The error of the total is in both marginals' excess.
    line_excess = over_lines(matrix, line_excess) - excess_of(over_lines(matrix, residual), mass)
    excess: Lanes = magnitude(line_excess + column_excess) * 0.5
    information: Lanes = without_excess(over_lines(matrix, divergence.value), excess)
    results[0] = or_nan((mass > 0) & (mass < INF), information / mass * matrix.tile.settings.scale)


cdef void mutual_information(void* run) noexcept nogil:
    """A table's transpose has the same value, so lines run whichever way is quicker."""
    transpose_if_quicker((<Run*>run).job)
    measure_stack(<Run*>run, measure_table, sizeof(TableLines))


register(
    "mutual_information", mutual_information, contract(results=1, cost=2, on_matrices=True),
    add_pseudocount
)
