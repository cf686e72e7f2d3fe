// Which instruction sets this CPU and operating system can run. Each test names every flag that
// setup.py compiles that set with. Plain lanes are built for the baseline alone.
#pragma once

#if defined(__x86_64__) && defined(__GNUC__) && !defined(FASTINFO_PLAIN_LANES)
#include <cpuid.h>

inline bool cpu_has_avx2() {
    unsigned eax, ebx, ecx, edx;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __builtin_cpu_supports("bmi2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
           (ecx & bit_F16C);
}
inline bool cpu_has_avx512() {
    return cpu_has_avx2() && __builtin_cpu_supports("avx512f") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vl");
}
#else
inline bool cpu_has_avx2() { return false; }
inline bool cpu_has_avx512() { return false; }
#endif
