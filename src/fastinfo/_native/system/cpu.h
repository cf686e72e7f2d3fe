// Which instruction sets this CPU and operating system can run. Each test names every flag that
// setup.py compiles that set with. The CPU is asked directly, because __builtin_cpu_supports
// depends on start-up code that a Windows DLL may never run.
#pragma once

#if defined(__x86_64__)
#include <cpuid.h>
#if defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace cpu {

struct Leaf {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;  // a leaf that the CPU lacks stays zero
    explicit Leaf(unsigned number) { __get_cpuid_count(number, 0, &eax, &ebx, &ecx, &edx); }
};

inline bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// The bits of XCR0 for the registers that the system must save when it switches threads.
constexpr unsigned AVX_REGISTERS = 0x06, AVX512_REGISTERS = 0xe0;

inline bool system_saves(unsigned registers) {
    if (!has_all(Leaf(1).ecx, bit_OSXSAVE)) return false;  // xgetbv would fault
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return has_all(low, registers);
}

inline bool system_allows_avx512() {
#if defined(__APPLE__)
    // macOS sets a thread's AVX-512 bits only when the thread first uses those registers.
    int allowed = 0;
    size_t size = sizeof allowed;
    return sysctlbyname("hw.optional.avx512f", &allowed, &size, nullptr, 0) == 0 && allowed;
#else
    return system_saves(AVX512_REGISTERS);
#endif
}

}  // namespace cpu

inline bool cpu_has_avx2() {
    using namespace cpu;
    return has_all(Leaf(1).ecx, bit_AVX | bit_FMA | bit_F16C) &&
           has_all(Leaf(7).ebx, bit_AVX2 | bit_BMI2) && system_saves(AVX_REGISTERS);
}
inline bool cpu_has_avx512() {
    using namespace cpu;
    return cpu_has_avx2() && system_allows_avx512() &&
           has_all(Leaf(7).ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
}
#else
inline bool cpu_has_avx2() { return false; }
inline bool cpu_has_avx512() { return false; }
#endif
