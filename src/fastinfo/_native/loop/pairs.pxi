# The traversal of pairs of rows, p's against q's, one tile of their matrix at a time.
#
# A panel holds WIDTH rows, one in each lane, for one stretch of classes. An entry that comes out as
# NaN is left to the row-wise kernel, unless one of its rows is no distribution at all. The columns
# are cut by shape alone, and no entry depends on the other rows of its tile, so the rows may be cut
# to suit the threads.

cdef enum:
    STRETCH = 64  # classes in a panel
    PLAIN_STRETCHES = 8  # stretches summed plainly; those sums are added with compensation
    MOST_TILE_ROWS = 512
    # A scratch block holds the panels of q, one of p, and the tile's sums.
    Q_PANEL_BYTES = 192 * 1024
    P_PANEL_BYTES = 17 * 1024
    TILE_SUM_BYTES = 680 * 1024

cdef struct Pairwise

cdef struct PairTile:
    const Pairwise* pairwise
    Index top, rows, left, columns
    char* scratch

# One panel of p against some of q. The sums for p's rows are `pitch` reals apart.
cdef struct Panels:
    const Lanes* p
    const Lanes* q
    Index rows, count, size  # of p; of q's panels; vectors in each of those
    Index classes
    real* sums
    Index pitch
    bint adds  # to the sums, rather than starting them

# What the measure's `survey` found out about the rows of one panel.
cdef struct Survey:
    Lanes factor, factor_error  # for the measure's own use
    Lanes undefined  # not 0 for a row whose every entry is rightly NaN

cdef struct Side:
    int operand
    Index rows, row_stride, stride, panels
    Survey* surveys  # by panel

ctypedef void (*PreparePanel)(const Pairwise*, const Side*, Index, Index, Lanes*) noexcept nogil
ctypedef void (*AddTerms)(const Panels*, Index first_panel) noexcept nogil
ctypedef bint (*FinishRow)(const PairTile*, Index first_panel, real* values) noexcept nogil

# The mathematics, which a kernel supplies.
cdef struct PairMeasure:
    Index planes  # vectors that a prepared panel has for each class
    bint symmetric
    void (*survey)(const Pairwise*, const Side*, Index panel, Lanes* buffer) noexcept nogil
    PreparePanel prepare
    AddTerms add_terms
    void (*carry)(const Panels*, Index first_panel, real*, Index stretch, bint last) noexcept nogil
    FinishRow finish

cdef struct Pairwise:
    Run* run
    PairMeasure measure
    Side p, q
    Index classes, stretches
    Index tile_rows, tile_columns, column_tiles, panels_per_task


cdef void stage_panel(
    const Pairwise* pairwise, const Side* side, Index panel, Index stretch, Lanes* to
) noexcept nogil:
    cdef const Job* job = pairwise.run.job
    cdef const Operand* operand = &job.operand[side.operand]
    cdef Block block = Block(
        operand.data + panel * WIDTH * side.row_stride + stretch * STRETCH * side.stride, operand,
        stretch_length(pairwise, stretch), side.stride, min(side.rows - panel * WIDTH, WIDTH),
        side.row_stride, <real*>to, WIDTH,
    )
    if block.length < WIDTH:
        fill(block.buffer, 0, block.lines * WIDTH)
    copy_block(&block, False)


cdef inline Index stretch_length(const Pairwise* pairwise, Index stretch) noexcept nogil:
    return min(pairwise.classes - stretch * STRETCH, STRETCH)


cdef void survey_rows(const void* context, Index task, char* scratch) noexcept nogil:
    """The surveys of p's panels are followed by those of q's, unless they are the same."""
    cdef const Pairwise* pairwise = <const Pairwise*>context
    cdef Index first = task * pairwise.panels_per_task, own = pairwise.p.panels
    if task and must_stop(pairwise.run):
        return
    for panel in range(first, min(first + pairwise.panels_per_task, surveyed_panels(pairwise))):
        side = &pairwise.p if panel < own else &pairwise.q
        number = panel if panel < own else panel - own
        pairwise.measure.survey(pairwise, side, number, <Lanes*>scratch)


cdef inline Index surveyed_panels(const Pairwise* pairwise) noexcept nogil:
    return pairwise.p.panels + (0 if pairwise.run.job.symmetric else pairwise.q.panels)


cdef inline Operand row_of(const Pairwise* pairwise, const Side* side, Index row) noexcept nogil:
    cdef Operand operand = pairwise.run.job.operand[side.operand]
    operand.data += row * side.row_stride
    return operand


cdef void compare_rows(
    const Pairwise* pairwise, Index row, Index column, real* entry, char* scratch
) noexcept nogil:
    """Run the row-wise kernel on one pair."""
    cdef const Job* whole = pairwise.run.job
    cdef Job* job = <Job*>(scratch + whole.services.scratch_bytes) - 1  # too large for the stack
    memcpy(job, whole, <const char*>&whole.rows - <const char*>whole)
    job.kernel, job.threads = whole.single_pair, 1
    job.operand[INPUT] = row_of(pairwise, &pairwise.p, row)
    job.operand[SECOND_INPUT] = row_of(pairwise, &pairwise.q, column)
    job.operand[RESULT] = Operand(<char*>entry, FLOAT32 if SINGLE else FLOAT64, sizeof(real))
    job.rows.count = job.classes.count = job.rows.size = 1
    job.rows.dim[0] = job.rows.dim[1] = job.classes.dim[1] = whole.classes.dim[1]  # of size 1
    job.classes.dim[0], job.classes.size = whole.classes.dim[0], pairwise.classes
    cdef Run single
    start_run(&single, job, pairwise.run.settings)
    single.caller_mode = pairwise.run.caller_mode
    single.caller = pairwise.run.caller
    traverse_rows(&single)
    outcome = single.outcome.load()
    if outcome != DONE:
        pairwise.run.outcome.store(outcome)


cdef inline bint is_undefined(const Side* side, Index row) noexcept nogil:
    return (<const real*>&side.surveys[row // WIDTH].undefined)[row % WIDTH] != 0


cdef void redo_missing(
    const PairTile* tile, Index row, Index left, Index columns, real* entries
) noexcept nogil:
    """Replace the NaN among these entries of a row."""
    cdef const Pairwise* pairwise = tile.pairwise
    for column in range(0 if is_undefined(&pairwise.p, row) else columns):
        if entries[column] == entries[column] or is_undefined(&pairwise.q, left + column):
            continue
        if not must_stop(pairwise.run):
            compare_rows(pairwise, row, left + column, entries + column, tile.scratch)


cdef inline Index first_needed(const PairTile* tile, Index panel) noexcept nogil:
    """The first of the tile's panels of q to compute for this one of p; the others are mirrored."""
    return max(panel + (tile.top - tile.left) // WIDTH, 0) if mirrors(tile.pairwise) else 0


cdef inline bint mirrors(const Pairwise* pairwise) noexcept nogil:
    return pairwise.run.job.symmetric and pairwise.measure.symmetric


cdef void store_rows(const PairTile* tile, Index panel, const Panels* panels) noexcept nogil:
    cdef const Pairwise* pairwise = tile.pairwise
    cdef const Operand* result = &pairwise.run.job.operand[RESULT]
    cdef Index size = result.itemsize, row_size = pairwise.q.rows * size
    cdef Index top = tile.top + panel * WIDTH, first = first_needed(tile, panel)
    cdef Index skipped = first * WIDTH
    cdef real* values
    cdef Block block
    for i in range(panels.rows):
        values = panels.sums + i * panels.pitch
        if pairwise.measure.finish(tile, first, values):
            redo_missing(
                tile, top + i, tile.left + skipped, tile.columns - skipped, values + skipped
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


cdef void compute_tile(const void* context, Index task, char* scratch) noexcept nogil:
    cdef const Pairwise* pairwise = <const Pairwise*>context
    cdef const PairMeasure* measure = &pairwise.measure
    cdef Lanes* q = <Lanes*>scratch
    cdef Lanes* p = <Lanes*>(scratch + Q_PANEL_BYTES)
    cdef real* sums = <real*>(scratch + Q_PANEL_BYTES + P_PANEL_BYTES)
    cdef PairTile tile
    cdef Panels panels
    cdef bint last, carries
    cdef Index first, number
    if task and must_stop(pairwise.run):
        return
    tile.pairwise, tile.scratch = pairwise, scratch
    tile.top = task // pairwise.column_tiles * pairwise.tile_rows
    tile.left = task % pairwise.column_tiles * pairwise.tile_columns
    tile.rows = min(pairwise.tile_rows, pairwise.p.rows - tile.top)
    tile.columns = min(pairwise.tile_columns, pairwise.q.rows - tile.left)
    if mirrors(pairwise):
        tile.rows = min(tile.rows, tile.left + tile.columns - tile.top)
    panels.count, panels.size = ceil_div(tile.columns, WIDTH), measure.planes * STRETCH
    panels.pitch = pairwise.tile_columns

    for stretch in range(pairwise.stretches if tile.rows > 0 else 0):
        if stretch % 8 == 7 and must_stop(pairwise.run):
            return
        panels.classes, last = stretch_length(pairwise, stretch), stretch == pairwise.stretches - 1
        for panel in range(first_needed(&tile, 0), panels.count):
            number, own = tile.left // WIDTH + panel, q + panel * panels.size
            measure.prepare(pairwise, &pairwise.q, number, stretch, own)

        for panel in range(ceil_div(tile.rows, WIDTH)):
            number, first = tile.top // WIDTH + panel, first_needed(&tile, panel)
            panels.p, panels.q, panels.adds = p, q, stretch > 0
            panels.rows = min(tile.rows - panel * WIDTH, WIDTH)
            panels.sums = sums + (panel * WIDTH * panels.pitch if pairwise.stretches > 1 else 0)
            measure.prepare(pairwise, &pairwise.p, number, stretch, p)
            measure.add_terms(&panels, first)
            carries = last or stretch % PLAIN_STRETCHES == PLAIN_STRETCHES - 1
            if pairwise.stretches > PLAIN_STRETCHES and carries:
                measure.carry(
                    &panels, first, panels.sums + pairwise.tile_rows * panels.pitch, stretch, last
                )
            if last:
                if pairwise.stretches > 1 and must_stop(pairwise.run):
                    return
                store_rows(&tile, panel, &panels)


cdef inline Index even_cut(Index count, Index pieces) noexcept nogil:
    return round_up(ceil_div(count, pieces))


cdef void cut_matrix(Pairwise* pairwise, Index threads, bint worth_sharing) noexcept nogil:
    cdef Index widest = Q_PANEL_BYTES // (pairwise.measure.planes * STRETCH * sizeof(real))
    cdef Index tallest = MOST_TILE_ROWS, tiles, row_bytes
    pairwise.tile_columns = even_cut(pairwise.q.rows, ceil_div(pairwise.q.rows, widest))
    pairwise.column_tiles = ceil_div(pairwise.q.rows, pairwise.tile_columns)
    if pairwise.stretches > 1:
        copies = 2 if pairwise.stretches > PLAIN_STRETCHES else 1
        row_bytes = pairwise.tile_columns * sizeof(real) * copies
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


cdef void traverse_pairs(Run* run, PairMeasure measure) noexcept nogil:
    cdef const Job* job = run.job
    cdef Index classes = job.classes.size, elements = job.rows.size * (classes + 2), panels
    cdef Pairwise pairwise
    pairwise.run, pairwise.measure = run, measure
    pairwise.p = side_of(job, INPUT, &job.rows.dim[1])
    pairwise.q = side_of(job, SECOND_INPUT, &job.rows.dim[0])
    pairwise.classes, pairwise.stretches = classes, ceil_div(classes, STRETCH)
    pairwise.panels_per_task = max(TASK_ELEMENTS // (WIDTH * classes), 1)
    panels = surveyed_panels(&pairwise)
    cut_matrix(&pairwise, job.threads, elements > 2 * TASK_ELEMENTS)
    cdef Heap surveys = take_heap(run, panels * sizeof(Survey))
    if surveys.data != NULL:
        pairwise.p.surveys = <Survey*>surveys.data
        pairwise.q.surveys = pairwise.p.surveys + (panels - pairwise.q.panels)
        share_work(
            run, survey_rows, &pairwise, ceil_div(panels, pairwise.panels_per_task),
            panels * WIDTH * classes // 2,
        )
    if run.outcome.load() == DONE:
        tiles = ceil_div(pairwise.p.rows, pairwise.tile_rows) * pairwise.column_tiles
        share_work(run, compute_tile, &pairwise, tiles, elements)
    free(surveys.block)
