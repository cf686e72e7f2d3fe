# What options do to a copy of each tile before a kernel sees it.

from fastinfo._native.maths.terms cimport with_pseudocount


cdef inline void mask_step(const Cursor* at, Totals* totals) noexcept nogil:
    write(at, INPUT, where(read(at, SECOND_INPUT) != 0, read(at, INPUT), splat(-INF)))


cdef void mask_logits(const void* tile) noexcept nogil:
    sweep_groups(mask_step, 0, 0, <const Tile*>tile, NULL, NULL)


cdef inline void pseudocount_step(const Cursor* at, Totals* totals) noexcept nogil:
    write(at, INPUT, with_pseudocount(read(at, INPUT), &at.tile.settings))
    if present(at, SECOND_INPUT):
        write(at, SECOND_INPUT, with_pseudocount(read(at, SECOND_INPUT), &at.tile.settings))


cdef void add_pseudocount(const void* tile) noexcept nogil:
    sweep_groups(pseudocount_step, 0, 0, <const Tile*>tile, NULL, NULL)
