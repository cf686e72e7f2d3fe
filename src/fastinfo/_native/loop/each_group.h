// A loop over a tile's groups that is quick even for short rows, whose sweeps take no longer than
// reading the tile's fields does. No store can change a copy of them, and in each branch the
// direction is known, so the compiler reads them once. Only long rows have a piece_peak.
//
// It is a macro because GCC does not inline a step through two function pointers.
#pragma once

#include <type_traits>

#define each_group(function, tile, ...) \
    do { \
        std::decay_t<decltype(*tile)> own; \
        copy_tile_fields(&own, tile); \
        if (own.across) { \
            own.piece_peak = nullptr; \
            for (Py_ssize_t group = 0; group < own.groups; group++) \
                function(&own, group, __VA_ARGS__); \
        } else { \
            for (Py_ssize_t group = 0; group < own.groups; group++) \
                function(&own, group, __VA_ARGS__); \
        } \
    } while (false)
