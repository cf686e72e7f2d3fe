// Conversions between float and the 16-bit formats, rounding to nearest even. Part of lanes.h.
// The scalar forms have no branches, so loops over them vectorise.

LANES_INLINE float bfloat_to_float(uint16_t half) { return reinterpret<float>(uint32_t(half) << 16); }

LANES_INLINE uint16_t float_to_bfloat(float value) {
    uint32_t bits = reinterpret<uint32_t>(value);
    uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
    return uint16_t((value != value ? bits | 0x400000 : rounded) >> 16);
}

LANES_INLINE uint32_t choose(bool condition, uint32_t yes, uint32_t no) {
    uint32_t mask = 0u - condition;
    return (yes & mask) | (no & ~mask);
}

LANES_INLINE float half_to_float(uint16_t half) {
    uint32_t size = half & 0x7fff;
    uint32_t normal = (size << 13) + choose(size >= 0x7c00, 224u << 23, 112u << 23);
    uint32_t subnormal = reinterpret<uint32_t>(float(int32_t(size)) * 0x1p-24f);
    return reinterpret<float>(choose(size < 0x400, subnormal, normal) | uint32_t(half & 0x8000) << 16);
}

LANES_INLINE uint16_t float_to_half(float value) {
    uint32_t bits = reinterpret<uint32_t>(value), size = bits & 0x7fffffff;
    uint32_t normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    // The last place of 0.5f is 2^-24, that of a subnormal half, so the addition does the rounding.
    uint32_t subnormal = reinterpret<uint32_t>(reinterpret<float>(size) + 0.5f) & 0x7ff;
    uint32_t special = choose(size > 0x7f800000, 0x7e00, 0x7c00);
    uint32_t finite = choose(size < 113u << 23, subnormal, normal);
    return uint16_t(choose(size >= 143u << 23, special, finite) | (bits >> 16 & 0x8000));
}

// Contiguous runs, with the hardware's conversion where there is one.
static inline void halves_to_reals(real* to, const uint16_t* from, Index count) {
    Index i = 0;
#if defined(LANES_AVX512)
    for (; SINGLE && i < count; i += WIDTH) {
        Index left = count - i < WIDTH ? count - i : WIDTH;
        __m256i halves = _mm256_maskz_loadu_epi16(first_lanes(left).v, from + i);
        store_first(to + i, Reals(_mm512_cvtph_ps(halves)), left);
    }
#elif defined(LANES_AVX2)
    for (; SINGLE && i + WIDTH <= count; i += WIDTH)
        store(to + i, Reals(_mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)(from + i)))));
#endif
    for (; i < count; i++) to[i] = half_to_float(from[i]);
}

static inline void reals_to_halves(uint16_t* to, const real* from, Index count) {
    Index i = 0;
#if defined(LANES_AVX512)
    for (; SINGLE && i < count; i += WIDTH) {
        Index left = count - i < WIDTH ? count - i : WIDTH;
        __m256i halves = _mm512_cvtps_ph(__m512(load_first(from + i, left).v), 0);
        _mm256_mask_storeu_epi16(to + i, first_lanes(left).v, halves);
    }
#elif defined(LANES_AVX2)
    for (; SINGLE && i + WIDTH <= count; i += WIDTH)
        _mm_storeu_si128((__m128i*)(to + i), _mm256_cvtps_ph(__m256(load(from + i).v), 0));
#endif
    for (; i < count; i++) to[i] = float_to_half(float(from[i]));
}
