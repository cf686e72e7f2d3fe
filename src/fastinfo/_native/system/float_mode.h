// The floating-point mode that kernels run in: round to nearest, no traps, subnormal inputs at
// their value. On x86 subnormal results flush to zero, as making one costs over 100 cycles.
#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>

using FloatMode = unsigned;
inline FloatMode enter_kernel_mode() {
    FloatMode saved = _mm_getcsr();
    // Writing the register is slow, and slower if its exception flags change.
    FloatMode wanted = _MM_MASK_MASK | _MM_FLUSH_ZERO_ON | (saved & _MM_EXCEPT_MASK);
    if (wanted != saved) _mm_setcsr(wanted);
    return saved;
}
inline void restore_mode(FloatMode saved) {
    if (_mm_getcsr() != saved) _mm_setcsr(saved);
}

#else
#include <cfenv>

using FloatMode = std::fenv_t;
inline FloatMode enter_kernel_mode() {
    FloatMode saved;
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
    return saved;
}
inline void restore_mode(FloatMode saved) { std::fesetenv(&saved); }
#endif
