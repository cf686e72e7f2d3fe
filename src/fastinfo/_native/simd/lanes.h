// Lanes: one vector register of `real`, and the primitives on it. No mathematics lives here.
//
// FASTINFO_REAL (float or double) and the compiler's target flags choose the type. Everything is
// written on the vector extensions of GCC and Clang, with an intrinsic only where they have no
// spelling.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#define LANES_INLINE inline __attribute__((always_inline))
#define LANES_OUT_OF_LINE __attribute__((pure, noinline))

#if defined(__x86_64__)
#if !defined(__clang__)  // GCC 12 warns about its own AVX-512 header
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop
#else
#include <immintrin.h>
#endif
#define LANES_X86
#endif

#if defined(__AVX512F__)
#define LANES_AVX512
#define LANES_BYTES 64
#define LANES_X86_NAME(name) _mm512_##name
#elif defined(__AVX2__)
#define LANES_AVX2
#define LANES_BYTES 32
#define LANES_X86_NAME(name) _mm256_##name
#elif defined(LANES_X86)
#define LANES_X86_NAME(name) _mm_##name
#elif defined(__aarch64__)
#include <arm_neon.h>
#define LANES_NEON
#endif
#ifndef LANES_BYTES
#define LANES_BYTES 16
#endif

// BY_TYPE picks the float or the double spelling; X86(add) is _mm512_add_ps or its like.
#define LANES_JOIN(a, b) a##b
#define LANES_PICK(type) LANES_JOIN(LANES_PICK_, type)
#define LANES_PICK_float(single, twice) single
#define LANES_PICK_double(single, twice) twice
#define BY_TYPE(single, twice) LANES_PICK(FASTINFO_REAL)(single, twice)
#define X86(name) BY_TYPE(LANES_X86_NAME(name##_ps), LANES_X86_NAME(name##_pd))

namespace lanes {

using real = FASTINFO_REAL;
using word = BY_TYPE(uint32_t, uint64_t);
using signed_word = std::make_signed_t<word>;
using Index = std::ptrdiff_t;

constexpr int WIDTH = LANES_BYTES / sizeof(real);
constexpr bool SINGLE = sizeof(real) == 4;
constexpr int MANTISSA_BITS = std::numeric_limits<real>::digits - 1;
constexpr int EXPONENT_BIAS = std::numeric_limits<real>::max_exponent - 1;
constexpr real LARGEST = std::numeric_limits<real>::max();
constexpr real SMALLEST_NORMAL = std::numeric_limits<real>::min();
constexpr real EPSILON = std::numeric_limits<real>::epsilon();
constexpr real INF = std::numeric_limits<real>::infinity();
constexpr real NOT_A_NUMBER = std::numeric_limits<real>::quiet_NaN();
constexpr word SIGN_BIT = word(1) << (8 * sizeof(word) - 1);

typedef real Reals __attribute__((vector_size(LANES_BYTES)));
typedef Reals UnalignedReals __attribute__((aligned(sizeof(real)), may_alias));
typedef word Words __attribute__((vector_size(LANES_BYTES)));

template <class To, class From> LANES_INLINE To reinterpret(const From& from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

using EachLane = std::make_index_sequence<WIDTH>;
template <class Vector, class T, size_t... I>
LANES_INLINE Vector repeat(T value, std::index_sequence<I...>) {
    return Vector{((void)I, value)...};
}
template <size_t... I> LANES_INLINE Reals count_up(std::index_sequence<I...>) {
    return Reals{real(I)...};
}

// A scalar converts to Lanes or Bits implicitly, so formulas read like scalar code.
struct Lanes {
    Reals v;
    Lanes() = default;
    LANES_INLINE Lanes(Reals values) : v(values) {}
    LANES_INLINE Lanes(real value) : v(repeat<Reals>(value, EachLane())) {}
};

struct Bits {
    Words v;
    Bits() = default;
    LANES_INLINE Bits(Words values) : v(values) {}
    LANES_INLINE Bits(word value) : v(repeat<Words>(value, EachLane())) {}
};

LANES_INLINE Lanes splat(real value) { return value; }
LANES_INLINE Lanes lane_numbers() { return count_up(EachLane()); }
LANES_INLINE real first_lane(Lanes a) { return a.v[0]; }
LANES_INLINE Bits bits_of(Lanes a) { return reinterpret<Words>(a.v); }
LANES_INLINE Lanes from_bits(Bits a) { return reinterpret<Reals>(a.v); }

#define LANES_OPERATOR(Type, op) \
    LANES_INLINE Type operator op(Type a, Type b) { return a.v op b.v; }
LANES_OPERATOR(Lanes, +)
LANES_OPERATOR(Lanes, -)
LANES_OPERATOR(Lanes, *)
LANES_OPERATOR(Lanes, /)
LANES_OPERATOR(Bits, +)
LANES_OPERATOR(Bits, -)
LANES_OPERATOR(Bits, &)
LANES_OPERATOR(Bits, |)
LANES_OPERATOR(Bits, ^)
LANES_INLINE Bits operator<<(Bits a, int count) { return a.v << count; }
LANES_INLINE Bits operator>>(Bits a, int count) { return a.v >> count; }
LANES_INLINE Lanes operator-(Lanes a) { return -a.v; }
LANES_INLINE Lanes magnitude(Lanes a) { return from_bits(bits_of(a) & ~SIGN_BIT); }

// ---- Masks. Comparisons with NaN are false, except !=.

#if defined(LANES_AVX512)
struct Mask { BY_TYPE(__mmask16, __mmask8) v; };
#define LANES_COMPARISON(op, code) \
    LANES_INLINE Mask operator op(Lanes a, Lanes b) { \
        return {BY_TYPE(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(a.v, b.v, code)}; \
    }
LANES_INLINE Lanes where(Mask m, Lanes yes, Lanes no) { return X86(mask_mov)(no.v, m.v, yes.v); }
LANES_INLINE Lanes only(Mask m, Lanes a) { return X86(maskz_mov)(m.v, a.v); }
LANES_INLINE Lanes add_where(Mask m, Lanes sum, Lanes a) {
    return X86(mask_add)(sum.v, m.v, sum.v, a.v);
}
LANES_INLINE Mask not_below(Lanes a, Lanes b) {
    return {BY_TYPE(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(a.v, b.v, _CMP_NLT_UQ)};
}
LANES_INLINE unsigned lane_flags(Mask m) { return m.v; }
LANES_INLINE Mask first_lanes(Index count) { return {decltype(Mask::v)((1u << count) - 1)}; }
#else
struct Mask { Words v; };
#define LANES_COMPARISON(op, code) \
    LANES_INLINE Mask operator op(Lanes a, Lanes b) { return {Words(a.v op b.v)}; }
LANES_INLINE Lanes only(Mask m, Lanes a) { return from_bits(m.v & bits_of(a).v); }
LANES_INLINE Lanes where(Mask m, Lanes yes, Lanes no) {
#if defined(LANES_AVX2)
    return X86(blendv)(no.v, yes.v, reinterpret<Reals>(m.v));
#elif defined(LANES_NEON)
    return Reals(BY_TYPE(vbslq_f32, vbslq_f64)(BY_TYPE(uint32x4_t, uint64x2_t)(m.v), yes.v, no.v));
#else
    return from_bits((m.v & bits_of(yes).v) | (~m.v & bits_of(no).v));
#endif
}
LANES_INLINE Lanes add_where(Mask m, Lanes sum, Lanes a) { return sum + only(m, a); }
LANES_INLINE Mask not_below(Lanes a, Lanes b) { return {~Words(a.v < b.v)}; }
LANES_INLINE unsigned lane_flags(Mask m) {
#if defined(LANES_X86_NAME)
    return X86(movemask)(reinterpret<Reals>(m.v));
#elif defined(LANES_NEON)
    return BY_TYPE(vaddvq_u32(uint32x4_t(m.v) & (uint32x4_t{1, 2, 4, 8})),
                   vaddvq_u64(uint64x2_t(m.v) & (uint64x2_t{1, 2})));
#else
    unsigned flags = 0;
    for (int i = 0; i < WIDTH; i++) flags |= unsigned(m.v[i] & 1) << i;
    return flags;
#endif
}
LANES_INLINE Mask first_lanes(Index count) {
    // A window that slides over set words and then clear ones.
    alignas(64) static constexpr signed_word WORDS[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    return {Words(*reinterpret_cast<const UnalignedReals*>(WORDS + (8 - count)))};
}
#endif
LANES_COMPARISON(<, _CMP_LT_OQ)
LANES_COMPARISON(<=, _CMP_LE_OQ)
LANES_COMPARISON(>, _CMP_GT_OQ)
LANES_COMPARISON(>=, _CMP_GE_OQ)
LANES_COMPARISON(==, _CMP_EQ_OQ)
LANES_COMPARISON(!=, _CMP_NEQ_UQ)
LANES_INLINE Mask is_finite(Lanes a) { return magnitude(a) < INF; }
LANES_INLINE Mask operator&(Mask a, Mask b) { return {decltype(a.v)(a.v & b.v)}; }
LANES_INLINE Mask operator|(Mask a, Mask b) { return {decltype(a.v)(a.v | b.v)}; }
LANES_INLINE Mask operator~(Mask a) { return {decltype(a.v)(~a.v)}; }

// ---- Arithmetic. maximum and minimum give their second argument if either is NaN.

#if defined(LANES_X86_NAME)
LANES_INLINE Lanes maximum(Lanes a, Lanes b) { return X86(max)(a.v, b.v); }
LANES_INLINE Lanes minimum(Lanes a, Lanes b) { return X86(min)(a.v, b.v); }
#else
LANES_INLINE Lanes maximum(Lanes a, Lanes b) { return where(a > b, a, b); }
LANES_INLINE Lanes minimum(Lanes a, Lanes b) { return where(a < b, a, b); }
#endif

// The leading half of a number's digits.
constexpr word UPPER_HALF = ~word(0) << (MANTISSA_BITS / 2 + 1);
LANES_INLINE real upper_half(real a) { return reinterpret<real>(reinterpret<word>(a) & UPPER_HALF); }

// mul_add is a * b + c, fused where the hardware can. exact_mul_add never rounds the product.
#if defined(LANES_AVX512) || defined(LANES_AVX2) || defined(LANES_NEON)
constexpr bool FUSED = true;
LANES_INLINE Lanes mul_add(Lanes a, Lanes b, Lanes c) {
#if defined(LANES_NEON)
    return Reals(BY_TYPE(vfmaq_f32, vfmaq_f64)(c.v, a.v, b.v));
#else
    return X86(fmadd)(a.v, b.v, c.v);
#endif
}
LANES_INLINE Lanes exact_mul_add(Lanes a, Lanes b, Lanes c) { return mul_add(a, b, c); }
#else
constexpr bool FUSED = false;
LANES_INLINE Lanes mul_add(Lanes a, Lanes b, Lanes c) { return a * b + c; }
LANES_INLINE Lanes exact_mul_add(Lanes a, Lanes b, Lanes c) {
    // Products of half-width parts are exact (Dekker).
    Lanes a1 = from_bits(bits_of(a) & UPPER_HALF), a2 = a - a1;
    Lanes b1 = from_bits(bits_of(b) & UPPER_HALF), b2 = b - b1;
    Lanes product = a * b;
    return (product + c) + ((((a1 * b1 - product) + a1 * b2) + a2 * b1) + a2 * b2);
}
#endif

// The value of each word as a signed integer. Only the sign and exponent bits may be set.
LANES_INLINE Lanes signed_value(Bits a) {
#if defined(LANES_AVX512)
    return BY_TYPE(_mm512_cvtepi32_ps, _mm512_cvtepi64_pd)(__m512i(a.v));
#else
    typedef signed_word Signed __attribute__((vector_size(LANES_BYTES)));
    if (SINGLE) return __builtin_convertvector(Signed(a.v), Reals);
    // Move the bits into the mantissa of a float whose last place has their weight.
    const real anchor = real(word(1) << MANTISSA_BITS) * real(word(1) << MANTISSA_BITS);
    return from_bits((a >> MANTISSA_BITS) ^ (bits_of(anchor) | SIGN_BIT >> MANTISSA_BITS)) -
           (anchor + real(SIGN_BIT));
#endif
}

// coefficients[0] + coefficients[1] * x + ..., by Horner's rule, unrolled at compile time.
template <size_t N, size_t I = 0>
LANES_INLINE Lanes polynomial(Lanes x, const real (&coefficients)[N]) {
    if constexpr (I + 1 == N) return coefficients[I];
    else return mul_add(polynomial<N, I + 1>(x, coefficients), x, coefficients[I]);
}

// ---- Memory. Nothing needs more than the alignment of `real`.

LANES_INLINE Lanes load(const real* from) {
    Reals values = *reinterpret_cast<const UnalignedReals*>(from);
#if (defined(LANES_AVX512) || defined(LANES_AVX2)) && !defined(__clang__)
    __asm__("" : "+v"(values));  // or GCC loads again for each use, which is slow if unaligned
#endif
    return values;
}
LANES_INLINE void store(real* to, Lanes a) { *reinterpret_cast<UnalignedReals*>(to) = a.v; }

// Write a whole aligned vector without first reading its cache line. Call finish_streaming before
// another thread reads it.
#if defined(LANES_X86_NAME)
LANES_INLINE void store_streaming(real* to, Lanes a) { X86(stream)(to, a.v); }
LANES_INLINE void finish_streaming() { _mm_sfence(); }
#else
LANES_INLINE void store_streaming(real* to, Lanes a) { store(to, a); }
LANES_INLINE void finish_streaming() {}
#endif

// The first `count` lanes only. Memory past them is not touched, and loads as zero.
LANES_INLINE Lanes load_first(const real* from, Index count) {
#if defined(LANES_AVX512)
    return X86(maskz_loadu)(first_lanes(count).v, from);
#elif defined(LANES_AVX2)
    return X86(maskload)(from, __m256i(first_lanes(count).v));
#else
    Lanes a = 0;
    for (int i = 0; i < WIDTH; i++) a.v[i] = i < count ? from[i] : 0;
    return a;
#endif
}
LANES_INLINE void store_first(real* to, Lanes a, Index count) {
#if defined(LANES_AVX512)
    X86(mask_storeu)(to, first_lanes(count).v, a.v);
#elif defined(LANES_AVX2)
    if (count == WIDTH) return store(to, a);
    // A masked store takes AMD several times as long as these three.
    char* bytes = reinterpret_cast<char*>(to);
    Index size = count * sizeof(real);
    __m128 part = _mm256_castps256_ps128(__m256(a.v));
    if (size & 16) {
        _mm_storeu_ps(reinterpret_cast<float*>(bytes), part);
        part = _mm256_extractf128_ps(__m256(a.v), 1), bytes += 16;
    }
    if (size & 8) {
        std::memcpy(bytes, &part, 8);
        part = _mm_movehl_ps(part, part), bytes += 8;
    }
    if (SINGLE && size & 4) std::memcpy(bytes, &part, 4);
#else
    for (int i = 0; i < WIDTH; i++)
        if (i < count) to[i] = a.v[i];
#endif
}

// Ask for the cache line at base + offset. Any address will do: a prefetch cannot fault.
LANES_INLINE void prefetch(const void* base, Index offset) {
    __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(base) + offset), 0, 3);
}

#include "lane_shuffles.h"
#include "lane_tables.h"
#include "lane_halves.h"

}  // namespace lanes
