# Matrices of divergences between the rows of p (P_COUNTS) and of q (Q_COUNTS), one tile of the matrix at a time.
#
# A row whose total is out of the usual range is left to the row-wise kernel. The columns
# are cut by shape alone and no entry depends on the other rows of its tile, so the rows may be cut
# to suit the threads.

cdef enum:
    PLAIN_RUNS = 8  # runs summed plainly; those sums are added with compensation
    MOST_TILE_ROWS = 512
    # A scratch block holds the panels of q, one of p, and the tile's sums.
    Q_PANEL_BYTES = 192 * 1024
    P_PANEL_BYTES = 17 * 1024
    TILE_SUM_BYTES = 680 * 1024

cdef struct PairTile:
    const Pairwise* pairwise
    Index top, rows, left, columns


cdef inline bint finish_row(const PairTile* tile, Index first, real* values) noexcept nogil:
    """Turn sums into divergences, and say if one is NaN."""
    cdef Method method = tile.pairwise.method
    cdef Index panels = ceil_div(tile.columns, WIDTH)
    mass: Lanes = power_of_two(splat(WORKING_EXPONENT))
    scale: Lanes = splat(tile.pairwise.crew.settings.scale)
    inverse_mass: Lanes = splat(0.5 if method == JS_BY_TERMS else 1) / mass
    missing: Mask = first_lanes(0)
    inside: Mask = first_lanes(WIDTH)
    for panel in range(first, panels):
        total: Lanes = load(values + panel * WIDTH)
        value: Lanes = total * inverse_mass
        # Below this is only the factors' rounding: the rows are proportional.
        value = only(not_below(value, splat(256 * EPSILON * EPSILON * EPSILON * EPSILON)), value)
        if method == JS_BY_TERMS:
            value = minimum(splat(LN2), value)
        else:
            value = where(total > UNSUPPORTED_MARK / 2, splat(INF), value)
        if panel == panels - 1:
            inside = first_lanes(tile.columns - panel * WIDTH)
        missing = missing | ((value != value) & inside)
        store(values + panel * WIDTH, value * scale)
    return lane_flags(missing) != 0


cdef inline Index first_needed(const PairTile* tile, Index panel) noexcept nogil:
    """The first of the tile's panels of q to compute for this one of p; the others are mirrored."""
    return max(panel + (tile.top - tile.left) // WIDTH, 0) if mirrors(tile.pairwise) else 0


cdef inline bint mirrors(const Pairwise* pairwise) noexcept nogil:
    return pairwise.task.symmetric and pairwise.method == JS_BY_TERMS


cdef void store_rows(const PairTile* tile, Index panel, const Panels* panels) noexcept nogil:
    cdef const Pairwise* pairwise = tile.pairwise
    cdef const Operand* result = &pairwise.task.job.operand[RESULT]
    cdef Index size = result.itemsize, row_size = pairwise.q.rows * size
    cdef Index top = tile.top + panel * WIDTH, first = first_needed(tile, panel)
    cdef Index skipped = first * WIDTH
    cdef real* values
    cdef Block block
    for i in range(panels.rows):
        values = panels.sums + i * panels.pitch
        if finish_row(tile, first, values):
            redo_missing(
                pairwise, top + i, tile.left + skipped, tile.columns - skipped, values + skipped
            )
    block = Block(
        result.data + top * row_size + (tile.left + skipped) * size, result, panels.rows, row_size,
        tile.columns - skipped, size, panels.sums + skipped, panels.pitch,
    )
    copy_block(&block, True)
    skipped = max(top + WIDTH - tile.left, 0)
    if mirrors(pairwise) and skipped < tile.columns:
        block = Block(
            result.data + (tile.left + skipped) * row_size + top * size, result, panels.rows, size,
            tile.columns - skipped, row_size, panels.sums + skipped, panels.pitch,
        )
        copy_block(&block, True)


cdef void carry_sums(
    const Panels* panels, Index first, real* carried, Index run, bint last
) noexcept nogil:
    """Move a long row's plain sums into `carried`, leaving what that rounds off; at last, back."""
    for i in range(panels.rows):
        for panel in range(first, panels.count):
            at = i * panels.pitch + panel * WIDTH
            total: Sum = empty_sum()
            if run >= PLAIN_RUNS:
                total.value = load(carried + at)
            add_to(&total, load(panels.sums + at))
            store(carried + at, total.value)
            store(panels.sums + at, total.value if last else total.error)


cdef void compute_tile(const void* context, Index task, char* scratch) noexcept nogil:
    cdef const Pairwise* pairwise = <const Pairwise*>context
    cdef Method method = pairwise.method
    cdef Lanes* q = <Lanes*>scratch
    cdef Lanes* p = <Lanes*>(scratch + Q_PANEL_BYTES)
    cdef real* sums = <real*>(scratch + Q_PANEL_BYTES + P_PANEL_BYTES)
    cdef PairTile tile
    cdef Panels panels
    cdef bint last
    cdef Index first, number
    tile.pairwise = pairwise
    tile.top = task // pairwise.column_tiles * pairwise.tile_rows
    tile.left = task % pairwise.column_tiles * pairwise.tile_columns
    tile.rows = min(pairwise.tile_rows, pairwise.p.rows - tile.top)
    tile.columns = min(pairwise.tile_columns, pairwise.q.rows - tile.left)
    if mirrors(pairwise):
        tile.rows = min(tile.rows, tile.left + tile.columns - tile.top)
    panels.count, panels.size = ceil_div(tile.columns, WIDTH), planes_of(method) * RUN
    panels.pitch = pairwise.tile_columns

    for run in range(pairwise.runs if tile.rows > 0 else 0):
        if run % 8 == 7 and must_stop(pairwise.crew):
            return
        panels.classes, last = run_length(pairwise, run), run == pairwise.runs - 1
        for panel in range(first_needed(&tile, 0), panels.count):
            number, own = tile.left // WIDTH + panel, q + panel * panels.size
            stage_panel(pairwise, &pairwise.q, number, run, own)
            split_panel(own, panels.classes, pairwise.q.factors[number], method)

        for panel in range(ceil_div(tile.rows, WIDTH)):
            number, first = tile.top // WIDTH + panel, first_needed(&tile, panel)
            panels.p, panels.q, panels.adds = p, q, run > 0
            panels.rows = min(tile.rows - panel * WIDTH, WIDTH)
            panels.sums = sums + (panel * WIDTH * panels.pitch if pairwise.runs > 1 else 0)
            stage_panel(pairwise, &pairwise.p, number, run, p)
            split_panel(p, panels.classes, pairwise.p.factors[number], method)
            sum_pair_terms(&panels, first, method)
            if pairwise.runs > PLAIN_RUNS and (last or run % PLAIN_RUNS == PLAIN_RUNS - 1):
                carry_sums(
                    &panels, first, panels.sums + pairwise.tile_rows * panels.pitch, run, last
                )
            if last:
                if pairwise.runs > 1 and must_stop(pairwise.crew):
                    return
                store_rows(&tile, panel, &panels)


cdef inline Index even_cut(Index count, Index pieces) noexcept nogil:
    return round_up(ceil_div(count, pieces))


cdef void cut_matrix(Pairwise* pairwise, Index threads, bint worth_sharing) noexcept nogil:
    cdef Index widest = Q_PANEL_BYTES // (planes_of(pairwise.method) * RUN * sizeof(real))
    cdef Index tallest = MOST_TILE_ROWS, tiles, row_bytes
    pairwise.tile_columns = even_cut(pairwise.q.rows, ceil_div(pairwise.q.rows, widest))
    pairwise.column_tiles = ceil_div(pairwise.q.rows, pairwise.tile_columns)
    if pairwise.runs > 1:
        row_bytes = pairwise.tile_columns * sizeof(real) * (2 if pairwise.runs > PLAIN_RUNS else 1)
        tallest = min(TILE_SUM_BYTES // row_bytes & -WIDTH, tallest)
    tiles = ceil_div(pairwise.p.rows, tallest)
    if threads > 1 and worth_sharing:
        tiles = max(tiles, ceil_div(4 * threads, pairwise.column_tiles))
    pairwise.tile_rows = even_cut(pairwise.p.rows, tiles)


cdef Side side_of(const Job* job, int operand, const Dimension* rows) noexcept nogil:
    return Side(
        operand, rows.size, rows.stride[operand], job.classes.dim[0].stride[operand],
        ceil_div(rows.size, WIDTH), NULL,
    )


cdef void compute_matrix(MatrixJob* task, Method method) noexcept nogil:
    cdef const Job* job = task.job
    cdef Index classes = job.classes.size, elements = job.rows.size * (classes + 2), panels
    cdef Crew crew
    cdef Pairwise pairwise
    start_crew(&crew, task.job)
    pairwise.crew, pairwise.task, pairwise.method = &crew, task, method
    pairwise.p, pairwise.q = side_of(job, P_COUNTS, &job.rows.dim[1]), side_of(job, Q_COUNTS, &job.rows.dim[0])
    pairwise.classes, pairwise.runs = classes, ceil_div(classes, RUN)
    pairwise.panels_per_task = max(TASK_ELEMENTS // (WIDTH * classes), 1)
    panels = surveyed_panels(&pairwise)
    cut_matrix(&pairwise, job.threads, elements > 2 * TASK_ELEMENTS)
    cdef Heap factors = take_heap(&crew, panels * sizeof(Sum))
    if factors.data != NULL:
        pairwise.p.factors = <Sum*>factors.data
        pairwise.q.factors = pairwise.p.factors + panels - pairwise.q.panels
        share_work(
            &crew, survey_rows, &pairwise, ceil_div(panels, pairwise.panels_per_task),
            panels * WIDTH * classes // 2,
        )
    if crew.plan.outcome.load() == DONE:
        tiles = ceil_div(pairwise.p.rows, pairwise.tile_rows) * pairwise.column_tiles
        share_work(&crew, compute_tile, &pairwise, tiles, elements)
    free(factors.block)
    task.outcome = dismiss_crew(&crew)


cdef void pairwise_kl(void* task) noexcept nogil:
    compute_matrix(<MatrixJob*>task, KL_BY_TERMS)


cdef void pairwise_js(void* task) noexcept nogil:
    compute_matrix(<MatrixJob*>task, JS_BY_TERMS)


register("pairwise_kl", pairwise_kl, contract(results=1, cost=1.5))
register("pairwise_js", pairwise_js, contract(results=1, cost=1.5))
