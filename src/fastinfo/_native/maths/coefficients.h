// Written by tools/fit_polynomials.py. Lowest power first.
#pragma once
#include "../simd/lanes.h"

// e^r = 1 + r P(r) for |r| <= log(2) / 2
constexpr lanes::real EXP_TAIL[] = {
#if BY_TYPE(1, 0)  // float32: worst relative error 9.2e-08
    0x1.fffff60000000p-1,
    0x1.fffdc40000000p-2,
    0x1.555a7e0000000p-3,
    0x1.573ae40000000p-5,
    0x1.0fa17a0000000p-7,
#else  // float64: worst relative error 2.2e-16
    0x1.0000000000019p+0,
    0x1.ffffffffffe90p-2,
    0x1.555555554c5b6p-3,
    0x1.555555558bff7p-5,
    0x1.1111112c6013ep-7,
    0x1.6c16c0cc2c75bp-10,
    0x1.a0197c7a02c9ep-13,
    0x1.a01b5d3916192p-16,
    0x1.72f7bdc37ac20p-19,
    0x1.272ef6d9ce263p-22,
#endif
};

// 2 atanh(s) = 2s + s^3 P(s^2) for |s| <= 1/5; the error is relative to 2s^2
constexpr lanes::real ATANH_TAIL[] = {
#if BY_TYPE(1, 0)  // float32: worst relative error 2.4e-08
    0x1.55558e0000000p-1,
    0x1.9942660000000p-2,
    0x1.3545a80000000p-2,
#else  // float64: worst relative error 1.4e-16
    0x1.5555555555612p-1,
    0x1.99999999444ffp-2,
    0x1.2492497dc923fp-2,
    0x1.c71c1f933a859p-3,
    0x1.74707bfafc1bcp-3,
    0x1.38a3b0689db02p-3,
    0x1.3879588159e5ep-3,
#endif
};

// e^u - 1 - u = u^2 P(u) for |u| <= 1/2
constexpr lanes::real EXP_EXCESS[] = {
#if BY_TYPE(1, 0)  // float32: worst relative error 3.0e-08
    0x1.0000000000000p-1,
    0x1.5555540000000p-3,
    0x1.5553f00000000p-5,
    0x1.1112100000000p-7,
    0x1.6e5a540000000p-10,
    0x1.a0b9140000000p-13,
#else  // float64: worst relative error 1.6e-16
    0x1.0000000000000p-1,
    0x1.555555555558ep-3,
    0x1.555555555548cp-5,
    0x1.11111110feb33p-7,
    0x1.6c16c16c4b9b5p-10,
    0x1.a01a020897d85p-13,
    0x1.a01a0120e2a53p-16,
    0x1.71dd495ff5219p-19,
    0x1.27e54d04d3735p-22,
    0x1.b048d6799f99bp-26,
    0x1.1f504ca94fd6ap-29,
#endif
};

// ((1 + d) log(1 + d) + (1 - d) log(1 - d)) / 2 = d^2 P(d^2) for |d| <= 1/2
constexpr lanes::real JS_NEAR[] = {
#if BY_TYPE(1, 0)  // float32: worst relative error 5.8e-08
    0x1.0000000000000p-1,
    0x1.5551a00000000p-4,
    0x1.1226880000000p-5,
    0x1.0bd4700000000p-6,
    0x1.1fe5ae0000000p-6,
#else  // float64: worst relative error 2.8e-14
    0x1.fffffffffff07p-2,
    0x1.555555561443bp-4,
    0x1.111110501cd5fp-5,
    0x1.24929495d95fdp-6,
    0x1.6c07d696fe90dp-7,
    0x1.f22afcf05965dp-8,
    0x1.5972ed6cfadf5p-8,
    0x1.5e63add362206p-8,
    -0x1.7638ce22da19bp-12,
    0x1.0d3257b8d5af4p-7,
#endif
};

// log(1 + d) = P(d) for 1/2 <= d <= 1; the error is relative to the function above
constexpr lanes::real JS_FAR[] = {
#if BY_TYPE(1, 0)  // float32: worst relative error 1.6e-07
    0x1.4e12980000000p-10,
    0x1.f9ca0c0000000p-1,
    -0x1.cd2d6e0000000p-2,
    0x1.be06d00000000p-3,
    -0x1.39b9020000000p-4,
    0x1.afd0620000000p-7,
#else  // float64: worst relative error 1.1e-14
    0x1.df7e3b49462bfp-19,
    0x1.fff787ab2915fp-1,
    -0x1.ff72a7d2f612ap-2,
    0x1.5282e3fdeb95ap-2,
    -0x1.ec30942995a12p-3,
    0x1.66c93e5b66137p-3,
    -0x1.e423d68bbf156p-4,
    0x1.179208999d5b7p-4,
    -0x1.ff42431b20ff5p-6,
    0x1.52b8d72460eebp-7,
    -0x1.1d09a57b682dcp-9,
    0x1.c59e304008263p-13,
#endif
};
