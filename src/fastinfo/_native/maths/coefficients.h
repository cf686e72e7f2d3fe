// Written by tools/fit_polynomials.py. Lowest power first.
#pragma once
#include "../simd/lanes.h"

// e^r = 1 + r P(r) for |r| <= log(2) / 2
#if BY_TYPE(1, 0) && LANES_TABLE_BITS == 0  // worst error 9.2e-08
constexpr lanes::real EXP_TAIL[] = {
    0x1.fffff60000000p-1, 0x1.fffdc40000000p-2, 0x1.555a7e0000000p-3, 0x1.573ae40000000p-5,
    0x1.0fa17a0000000p-7
};
alignas(64) constexpr lanes::word EXP_TABLE[] = {
    0x0,
};
#endif

// e^r = 1 + r P(r) for |r| <= log(2) / 2
#if BY_TYPE(0, 1) && LANES_TABLE_BITS == 0  // worst error 2.2e-16
constexpr lanes::real EXP_TAIL[] = {
    0x1.0000000000019p+0, 0x1.ffffffffffe90p-2, 0x1.555555554c5b6p-3, 0x1.555555558bff7p-5,
    0x1.1111112c6013ep-7, 0x1.6c16c0cc2c75bp-10, 0x1.a0197c7a02c9ep-13, 0x1.a01b5d3916192p-16,
    0x1.72f7bdc37ac20p-19, 0x1.272ef6d9ce263p-22
};
alignas(64) constexpr lanes::word EXP_TABLE[] = {
    0x0,
};
#endif

// e^r = 1 + r P(r) for |r| <= log(2) / 16
#if BY_TYPE(1, 0) && LANES_TABLE_BITS == 3  // worst error 2.6e-08
constexpr lanes::real EXP_TAIL[] = {
    0x1.0000000000000p+0, 0x1.00087c0000000p-1, 0x1.5558180000000p-3
};
alignas(64) constexpr lanes::word EXP_TABLE[] = {
    0x0, 0xfffb95c2, 0xfff837f0, 0xfff5fed7, 0xfff504f3, 0xfff5672a, 0xfff744fd, 0xfffac0c7,
};
#endif

// e^r = 1 + r P(r) for |r| <= log(2) / 32
#if BY_TYPE(0, 1) && LANES_TABLE_BITS == 4  // worst error 7.0e-18
constexpr lanes::real EXP_TAIL[] = {
    0x1.000000000000ap+0, 0x1.fffffffffffc7p-2, 0x1.55555554060b4p-3, 0x1.55555557d6757p-5,
    0x1.11126eba718d9p-7, 0x1.6c15cd4351c0bp-10
};
alignas(64) constexpr lanes::word EXP_TABLE[] = {
    0x0, 0xffffb5586cf9890f, 0xffff72b83c7d517b, 0xffff387a6e756238, 0xffff06fe0a31b715,
    0xfffedea64c123422, 0xfffebfdad5362a27, 0xfffeab07dd485429, 0xfffea09e667f3bcd,
    0xfffea11473eb0187, 0xfffeace5422aa0db, 0xfffec49182a3f090, 0xfffee89f995ad3ad,
    0xffff199bdd85529c, 0xffff5818dcfba487, 0xffffa4afa2a490da,
};
#endif

// e^r = 1 + r P(r) for |r| <= log(2) / 64
#if BY_TYPE(1, 0) && LANES_TABLE_BITS == 5  // worst error 5.3e-08
constexpr lanes::real EXP_TAIL[] = {
    0x1.0000f60000000p+0, 0x1.00001e0000000p-1
};
alignas(64) constexpr lanes::word EXP_TABLE[] = {
    0x0, 0xfffecd87, 0xfffdaac3, 0xfffc980f, 0xfffb95c2, 0xfffaa43a, 0xfff9c3d3, 0xfff8f4f0,
    0xfff837f0, 0xfff78d3a, 0xfff6f532, 0xfff67043, 0xfff5fed7, 0xfff5a15b, 0xfff5583f, 0xfff523f6,
    0xfff504f3, 0xfff4fbaf, 0xfff508a4, 0xfff52c4d, 0xfff5672a, 0xfff5b9be, 0xfff6248c, 0xfff6a81e,
    0xfff744fd, 0xfff7fbb8, 0xfff8ccdf, 0xfff9b907, 0xfffac0c7, 0xfffbe4ba, 0xfffd257d, 0xfffe83b3,
};
#endif

// e^r = 1 + r P(r) for |r| <= log(2) / 512
#if BY_TYPE(0, 1) && LANES_TABLE_BITS == 8  // worst error 2.4e-18
constexpr lanes::real EXP_TAIL[] = {
    0x1.fffffffffffb1p-1, 0x1.0000000000027p-1, 0x1.555557e62cb7cp-3, 0x1.555555027d848p-5
};
alignas(64) constexpr lanes::word EXP_TABLE[] = {
    0x0, 0xfffffb1afa5abcbf, 0xfffff63da9fb3335, 0xfffff168143b0281, 0xffffec9a3e778061,
    0xffffe7d42e11bbcc, 0xffffe315e86e7f85, 0xffffde5f72f654b1, 0xffffd9b0d3158574,
    0xffffd50a0e3c1f89, 0xffffd06b29ddf6de, 0xffffcbd42b72a836, 0xffffc74518759bc8,
    0xffffc2bdf66607e0, 0xffffbe3ecac6f383, 0xffffb9c79b1f3919, 0xffffb5586cf9890f,
    0xffffb0f145e46c85, 0xffffac922b7247f7, 0xffffa83b23395dec, 0xffffa3ec32d3d1a2,
    0xffff9fa55fdfa9c5, 0xffff9b66affed31b, 0xffff973028d7233e, 0xffff9301d0125b51,
    0xffff8edbab5e2ab6, 0xffff8abdc06c31cc, 0xffff86a814f204ab, 0xffff829aaea92de0,
    0xffff7e95934f312e, 0xffff7a98c8a58e51, 0xffff76a45471c3c2, 0xffff72b83c7d517b,
    0xffff6ed48695bbc0, 0xffff6af9388c8dea, 0xffff672658375d2f, 0xffff635beb6fcb75,
    0xffff5f99f8138a1c, 0xffff5be084045cd4, 0xffff582f95281c6b, 0xffff54873168b9aa,
    0xffff50e75eb44027, 0xffff4d5022fcd91d, 0xffff49c18438ce4d, 0xffff463b88628cd6,
    0xffff42be3578a819, 0xffff3f49917ddc96, 0xffff3bdda27912d1, 0xffff387a6e756238,
    0xffff351ffb82140a, 0xffff31ce4fb2a63f, 0xffff2e85711ece75, 0xffff2b4565e27cdd,
    0xffff280e341ddf29, 0xffff24dfe1f56381, 0xffff21ba7591bb70, 0xffff1e9df51fdee1,
    0xffff1b8a66d10f13, 0xffff187fd0dad990, 0xffff157e39771b2f, 0xffff1285a6e4030b,
    0xffff0f961f641589, 0xffff0cafa93e2f56, 0xffff09d24abd886b, 0xffff06fe0a31b715,
    0xffff0432edeeb2fd, 0xffff0170fc4cd831, 0xfffefeb83ba8ea32, 0xfffefc08b26416ff,
    0xfffef96266e3fa2d, 0xfffef6c55f929ff1, 0xfffef431a2de883b, 0xfffef1a7373aa9cb,
    0xfffeef26231e754a, 0xfffeecae6d05d866, 0xfffeea401b7140ef, 0xfffee7db34e59ff7,
    0xfffee57fbfec6cf4, 0xfffee32dc313a8e5, 0xfffee0e544ede173, 0xfffedea64c123422,
    0xfffedc70df1c5175, 0xfffeda4504ac801c, 0xfffed822c367a024, 0xfffed60a21f72e2a,
    0xfffed3fb2709468a, 0xfffed1f5d950a897, 0xfffecffa3f84b9d4, 0xfffece086061892d,
    0xfffecc2042a7d232, 0xfffeca41ed1d0057, 0xfffec86d668b3237, 0xfffec6a2b5c13cd0,
    0xfffec4e1e192aed2, 0xfffec32af0d7d3de, 0xfffec17dea6db7d7, 0xfffebfdad5362a27,
    0xfffebe41b817c114, 0xfffebcb299fddd0d, 0xfffebb2d81d8abff, 0xfffeb9b2769d2ca7,
    0xfffeb8417f4531ee, 0xfffeb6daa2cf6642, 0xfffeb57de83f4eef, 0xfffeb42b569d4f82,
    0xfffeb2e2f4f6ad27, 0xfffeb1a4ca5d920f, 0xfffeb070dde910d2, 0xfffeaf4736b527da,
    0xfffeae27dbe2c4cf, 0xfffead12d497c7fd, 0xfffeac0827ff07cc, 0xfffeab07dd485429,
    0xfffeaa11fba87a03, 0xfffea9268a5946b7, 0xfffea84590998b93, 0xfffea76f15ad2148,
    0xfffea6a320dceb71, 0xfffea5e1b976dc09, 0xfffea52ae6cdf6f4, 0xfffea47eb03a5585,
    0xfffea3dd1d1929fd, 0xfffea34634ccc320, 0xfffea2b9febc8fb7, 0xfffea23882552225,
    0xfffea1c1c70833f6, 0xfffea155d44ca973, 0xfffea0f4b19e9538, 0xfffea09e667f3bcd,
    0xfffea052fa75173e, 0xfffea012750bdabf, 0xfffe9fdcddd47645, 0xfffe9fb23c651a2f,
    0xfffe9f9298593ae5, 0xfffe9f7df9519484, 0xfffe9f7466f42e87, 0xfffe9f75e8ec5f74,
    0xfffe9f8286ead08a, 0xfffe9f9a48a58174, 0xfffe9fbd35d7cbfd, 0xfffe9feb564267c9,
    0xfffea024b1ab6e09, 0xfffea0694fde5d3f, 0xfffea0b938ac1cf6, 0xfffea11473eb0187,
    0xfffea17b0976cfdb, 0xfffea1ed0130c132, 0xfffea26a62ff86f0, 0xfffea2f336cf4e62,
    0xfffea3878491c491, 0xfffea427543e1a12, 0xfffea4d2add106d9, 0xfffea589994cce13,
    0xfffea64c1eb941f7, 0xfffea71a4623c7ad, 0xfffea7f4179f5b21, 0xfffea8d99b4492ed,
    0xfffea9cad931a436, 0xfffeaac7d98a6699, 0xfffeabd0a478580f, 0xfffeace5422aa0db,
    0xfffeae05bad61778, 0xfffeaf3216b5448c, 0xfffeb06a5e0866d9, 0xfffeb1ae99157736,
    0xfffeb2fed0282c8a, 0xfffeb45b0b91ffc6, 0xfffeb5c353aa2fe2, 0xfffeb737b0cdc5e5,
    0xfffeb8b82b5f98e5, 0xfffeba44cbc8520f, 0xfffebbdd9a7670b3, 0xfffebd829fde4e50,
    0xfffebf33e47a22a2, 0xfffec0f170ca07ba, 0xfffec2bb4d53fe0d, 0xfffec49182a3f090,
    0xfffec674194bb8d5, 0xfffec86319e32323, 0xfffeca5e8d07f29e, 0xfffecc667b5de565,
    0xfffece7aed8eb8bb, 0xfffed09bec4a2d33, 0xfffed2c980460ad8, 0xfffed503b23e255d,
    0xfffed74a8af46052, 0xfffed99e1330b358, 0xfffedbfe53c12e59, 0xfffede6b5579fdbf,
    0xfffee0e521356eba, 0xfffee36bbfd3f37a, 0xfffee5ff3a3c2774, 0xfffee89f995ad3ad,
    0xfffeeb4ce622f2ff, 0xfffeee07298db666, 0xfffef0ce6c9a8952, 0xfffef3a2b84f15fb,
    0xfffef68415b749b1, 0xfffef9728de5593a, 0xfffefc6e29f1c52a, 0xfffeff76f2fb5e47,
    0xffff028cf22749e4, 0xffff05b030a1064a, 0xffff08e0b79a6f1f, 0xffff0c1e904bc1d2,
    0xffff0f69c3f3a207, 0xffff12c25bd71e09, 0xffff16286141b33d, 0xffff199bdd85529c,
    0xffff1d1cd9fa652c, 0xffff20ab5fffd07a, 0xffff244778fafb22, 0xffff27f12e57d14b,
    0xffff2ba88988c933, 0xffff2f6d9406e7b5, 0xffff33405751c4db, 0xffff3720dcef9069,
    0xffff3b0f2e6d1675, 0xffff3f0b555dc3fa, 0xffff43155b5bab74, 0xffff472d4a07897c,
    0xffff4b532b08c968, 0xffff4f87080d89f2, 0xffff53c8eacaa1d6, 0xffff5818dcfba487,
    0xffff5c76e862e6d3, 0xffff60e316c98398, 0xffff655d71ff6075, 0xffff69e603db3285,
    0xffff6e7cd63a8315, 0xffff7321f301b460, 0xffff77d5641c0658, 0xffff7c97337b9b5f,
    0xffff81676b197d17, 0xffff864614f5a129, 0xffff8b333b16ee12, 0xffff902ee78b3ff6,
    0xffff953924676d76, 0xffff9a51fbc74c83, 0xffff9f7977cdb740, 0xffffa4afa2a490da,
    0xffffa9f4867cca6e, 0xffffaf482d8e67f1, 0xffffb4aaa2188510, 0xffffba1bee615a27,
    0xffffbf9c1cb6412a, 0xffffc52b376bba97, 0xffffcac948dd7274, 0xffffd0765b6e4540,
    0xffffd632798844f8, 0xffffdbfdad9cbe14, 0xffffe1d802243c89, 0xffffe7c1819e90d8,
    0xffffedba3692d514, 0xfffff3c22b8f71f1, 0xfffff9d96b2a23d9,
};
#endif

// 2 atanh(s) = 2s + s^3 P(s^2) for |s| <= 1/5; the error is relative to 2s^2
#if BY_TYPE(1, 0)  // worst error 2.4e-08
constexpr lanes::real ATANH_TAIL[] = {
    0x1.55558e0000000p-1, 0x1.9942660000000p-2, 0x1.3545a80000000p-2
};
#endif

// 2 atanh(s) = 2s + s^3 P(s^2) for |s| <= 1/5; the error is relative to 2s^2
#if BY_TYPE(0, 1)  // worst error 1.4e-16
constexpr lanes::real ATANH_TAIL[] = {
    0x1.5555555555612p-1, 0x1.99999999444ffp-2, 0x1.2492497dc923fp-2, 0x1.c71c1f933a859p-3,
    0x1.74707bfafc1bcp-3, 0x1.38a3b0689db02p-3, 0x1.3879588159e5ep-3
};
#endif

// e^u - 1 - u = u^2 P(u) for |u| <= 1/2
#if BY_TYPE(1, 0)  // worst error 3.0e-08
constexpr lanes::real EXP_EXCESS[] = {
    0x1.0000000000000p-1, 0x1.5555540000000p-3, 0x1.5553f00000000p-5, 0x1.1112100000000p-7,
    0x1.6e5a540000000p-10, 0x1.a0b9140000000p-13
};
#endif

// e^u - 1 - u = u^2 P(u) for |u| <= 1/2
#if BY_TYPE(0, 1)  // worst error 1.6e-16
constexpr lanes::real EXP_EXCESS[] = {
    0x1.0000000000000p-1, 0x1.555555555558ep-3, 0x1.555555555548cp-5, 0x1.11111110feb33p-7,
    0x1.6c16c16c4b9b5p-10, 0x1.a01a020897d85p-13, 0x1.a01a0120e2a53p-16, 0x1.71dd495ff5219p-19,
    0x1.27e54d04d3735p-22, 0x1.b048d6799f99bp-26, 0x1.1f504ca94fd6ap-29
};
#endif

// ((1 + d) log(1 + d) + (1 - d) log(1 - d)) / 2 = d^2 P(d^2) for |d| <= 1/2
#if BY_TYPE(1, 0)  // worst error 5.8e-08
constexpr lanes::real JS_NEAR[] = {
    0x1.0000000000000p-1, 0x1.5551a00000000p-4, 0x1.1226880000000p-5, 0x1.0bd4700000000p-6,
    0x1.1fe5ae0000000p-6
};
#endif

// ((1 + d) log(1 + d) + (1 - d) log(1 - d)) / 2 = d^2 P(d^2) for |d| <= 1/2
#if BY_TYPE(0, 1)  // worst error 2.8e-14
constexpr lanes::real JS_NEAR[] = {
    0x1.fffffffffff07p-2, 0x1.555555561443bp-4, 0x1.111110501cd5fp-5, 0x1.24929495d95fdp-6,
    0x1.6c07d696fe90dp-7, 0x1.f22afcf05965dp-8, 0x1.5972ed6cfadf5p-8, 0x1.5e63add362206p-8,
    -0x1.7638ce22da19bp-12, 0x1.0d3257b8d5af4p-7
};
#endif

// log(1 + d) = P(d) for 1/2 <= d <= 1; the error is relative to the function above
#if BY_TYPE(1, 0)  // worst error 1.6e-07
constexpr lanes::real JS_FAR[] = {
    0x1.4e12980000000p-10, 0x1.f9ca0c0000000p-1, -0x1.cd2d6e0000000p-2, 0x1.be06d00000000p-3,
    -0x1.39b9020000000p-4, 0x1.afd0620000000p-7
};
#endif

// log(1 + d) = P(d) for 1/2 <= d <= 1; the error is relative to the function above
#if BY_TYPE(0, 1)  // worst error 1.1e-14
constexpr lanes::real JS_FAR[] = {
    0x1.df7e3b49462bfp-19, 0x1.fff787ab2915fp-1, -0x1.ff72a7d2f612ap-2, 0x1.5282e3fdeb95ap-2,
    -0x1.ec30942995a12p-3, 0x1.66c93e5b66137p-3, -0x1.e423d68bbf156p-4, 0x1.179208999d5b7p-4,
    -0x1.ff42431b20ff5p-6, 0x1.52b8d72460eebp-7, -0x1.1d09a57b682dcp-9, 0x1.c59e304008263p-13
};
#endif
