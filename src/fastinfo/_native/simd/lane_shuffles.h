// Moving values between lanes: folds and transposes. Part of lanes.h.

// Lane i of the result is lane Pattern::source(i) of a and b laid end to end.
template <class Pattern, size_t... I>
LANES_INLINE Lanes shuffle(Lanes a, Lanes b, std::index_sequence<I...>) {
#if defined(__clang__)
    return __builtin_shufflevector(a.v, b.v, Pattern::source(I)...);
#else
    return __builtin_shuffle(a.v, b.v, Words{word(Pattern::source(I))...});
#endif
}

// ---- Folds: lane i of the result combines all the lanes of vectors[i], for i < count.
// Every vector is combined in the same order, so a row's bits do not depend on its neighbours.

// Every other lane of a, then of b, within blocks of BLOCK lanes; units are STEP lanes wide.
template <int BLOCK, int STEP, int PARITY> struct Alternate {
    static constexpr int source(int i) {
        int in_block = i % BLOCK, in_half = in_block % (BLOCK / 2);
        return in_block / (BLOCK / 2) * WIDTH + (i - in_block) +
               (2 * (in_half / STEP) + PARITY) * STEP + in_half % STEP;
    }
};

// Lanes in 16 bytes: shuffles that stay inside such a quad are the cheap ones.
constexpr int QUAD = 16 / sizeof(real);

// Fold SPAN vectors into one that holds WIDTH / SPAN partial results for each.
template <Lanes (*combine)(Lanes, Lanes), int SPAN>
LANES_INLINE Lanes fold_span(const Lanes* vectors, Index count) {
    if constexpr (SPAN == 1) {
        return vectors[0];
    } else {
        constexpr int BLOCK = SPAN <= QUAD ? QUAD : WIDTH, STEP = SPAN <= QUAD ? 1 : QUAD;
        Lanes a = fold_span<combine, SPAN / 2>(vectors, count), b = a;
        if (count > SPAN / 2) b = fold_span<combine, SPAN / 2>(vectors + SPAN / 2, count - SPAN / 2);
        return combine(shuffle<Alternate<BLOCK, STEP, 0>>(a, b, EachLane()),
                       shuffle<Alternate<BLOCK, STEP, 1>>(a, b, EachLane()));
    }
}

LANES_INLINE Lanes plus(Lanes a, Lanes b) { return a + b; }

#define LANES_FOLD(name, combine) \
    static LANES_OUT_OF_LINE Lanes name(const Lanes* vectors, Index count) { \
        return fold_span<combine, WIDTH>(vectors, count); \
    }
LANES_FOLD(fold_sums, plus)
LANES_FOLD(fold_maxima, maximum)
LANES_FOLD(fold_minima, minimum)

// The same walk for two folds at once: all but the greatest go to the sum. No NaN is lost.
template <int SPAN>
LANES_INLINE Lanes fold_greatest_span(const Lanes* vectors, Index count, const Lanes* sums,
                                      Lanes& sum) {
    if constexpr (SPAN == 1) {
        sum = sums[0];
        return vectors[0];
    } else {
        constexpr int BLOCK = SPAN <= QUAD ? QUAD : WIDTH, STEP = SPAN <= QUAD ? 1 : QUAD;
        constexpr int HALF = SPAN / 2;
        Lanes a = fold_greatest_span<HALF>(vectors, count, sums, sum), b = a, later = sum;
        if (count > HALF)
            b = fold_greatest_span<HALF>(vectors + HALF, count - HALF, sums + HALF, later);
        Lanes even = shuffle<Alternate<BLOCK, STEP, 0>>(a, b, EachLane());
        Lanes odd = shuffle<Alternate<BLOCK, STEP, 1>>(a, b, EachLane());
        sum = shuffle<Alternate<BLOCK, STEP, 0>>(sum, later, EachLane()) +
              shuffle<Alternate<BLOCK, STEP, 1>>(sum, later, EachLane()) + minimum(even, odd);
        return maximum(odd, even);
    }
}

// Folds `sums` too, into sums[0].
static __attribute__((noinline))
Lanes fold_greatest(const Lanes* vectors, Index count, Lanes* sums) {
    Lanes sum, greatest = fold_greatest_span<WIDTH>(vectors, count, sums, sum);
    sums[0] = sum;
    return greatest;
}

// ---- Transposes between WIDTH lines of QUAD values and QUAD vectors.

template <int HALF> struct Interleave {
    static constexpr int source(int i) {
        return i % 2 * WIDTH + (i - i % QUAD) + HALF * QUAD / 2 + i % QUAD / 2;
    }
};

// Transpose each QUAD x QUAD block: log2(QUAD) rounds of a perfect shuffle.
LANES_INLINE void transpose_quads(Lanes* v) {
    for (int round = 1; round < QUAD; round *= 2) {
        Lanes before[QUAD];
        for (int i = 0; i < QUAD; i++) before[i] = v[i];
        for (int i = 0; i < QUAD / 2; i++) {
            v[2 * i] = shuffle<Interleave<0>>(before[i], before[i + QUAD / 2], EachLane());
            v[2 * i + 1] = shuffle<Interleave<1>>(before[i], before[i + QUAD / 2], EachLane());
        }
    }
}

// A vector whose quads come from `from`, `from + step`, ...
LANES_INLINE Lanes load_quads(const real* from, Index step) {
#if defined(LANES_AVX512) || defined(LANES_AVX2)
    auto quad = [&](int i) { return _mm_loadu_ps(reinterpret_cast<const float*>(from + i * step)); };
#endif
#if defined(LANES_AVX512)
    __m512 v = _mm512_broadcast_f32x4(quad(0));
    v = _mm512_mask_broadcast_f32x4(v, 0x00f0, quad(1));
    v = _mm512_mask_broadcast_f32x4(v, 0x0f00, quad(2));
    return Reals(_mm512_mask_broadcast_f32x4(v, 0xf000, quad(3)));
#elif defined(LANES_AVX2)
    return Reals(_mm256_set_m128(quad(1), quad(0)));
#else
    (void)step;
    return load(from);
#endif
}

template <int WHICH> LANES_INLINE void store_quad(real* to, Lanes a) {
#if defined(LANES_AVX512)
    _mm_storeu_ps(reinterpret_cast<float*>(to), _mm512_extractf32x4_ps(__m512(a.v), WHICH));
#elif defined(LANES_AVX2)
    _mm_storeu_ps(reinterpret_cast<float*>(to), _mm256_extractf128_ps(__m256(a.v), WHICH));
#else
    store(to, a);
#endif
}

// columns[j * pitch + i] = lines[i * step + j], for i < WIDTH and j < count <= QUAD.
// Reads QUAD values of every line.
LANES_INLINE void lines_to_columns(real* columns, Index pitch, const real* lines, Index step,
                                   Index count) {
    Lanes v[QUAD];
    for (int i = 0; i < QUAD; i++) v[i] = load_quads(lines + i * step, QUAD * step);
    transpose_quads(v);
    for (int j = 0; j < QUAD; j++)
        if (j < count) store(columns + j * pitch, v[j]);
}

template <size_t... I>
LANES_INLINE void store_lines(real* lines, Index step, const Lanes* v, std::index_sequence<I...>) {
    (store_quad<I / QUAD>(lines + Index(I) * step, v[I % QUAD]), ...);
}

// The inverse. Writes QUAD values to every line, in line order, whatever `count` is.
LANES_INLINE void columns_to_lines(real* lines, Index step, const real* columns, Index pitch,
                                   Index count) {
    Lanes v[QUAD];
    for (int j = 0; j < QUAD; j++) v[j] = load(columns + (j < count ? j : 0) * pitch);
    transpose_quads(v);
    store_lines(lines, step, v, EachLane());
}

// ---- The same two for lines of two values that have no gaps between them.

template <int PARITY> struct EveryOther {
    static constexpr int source(int i) { return 2 * i + PARITY; }
};
template <int HALF> struct Zip {
    static constexpr int source(int i) { return i % 2 * WIDTH + HALF * WIDTH / 2 + i / 2; }
};

LANES_INLINE void pairs_to_columns(real* columns, Index pitch, const real* pairs) {
    Lanes a = load(pairs), b = load(pairs + WIDTH);
    store(columns, shuffle<EveryOther<0>>(a, b, EachLane()));
    store(columns + pitch, shuffle<EveryOther<1>>(a, b, EachLane()));
}

LANES_INLINE void columns_to_pairs(real* pairs, const real* columns, Index pitch) {
    Lanes a = load(columns), b = load(columns + pitch);
    store(pairs, shuffle<Zip<0>>(a, b, EachLane()));
    store(pairs + WIDTH, shuffle<Zip<1>>(a, b, EachLane()));
}
