// Included ahead of every source in `make wheel`. The linker takes the newest version of each
// symbol, which would tie the wheel to distributions as new as the one that built it. These older
// versions give the same results, and every later library keeps them.
#pragma once

#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#define AFFINITY_GLIBC "GLIBC_2.3.4"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#define AFFINITY_GLIBC FIRST_GLIBC
#endif

__asm__(".symver exp, exp@" FIRST_GLIBC);
__asm__(".symver expf, expf@" FIRST_GLIBC);
__asm__(".symver log, log@" FIRST_GLIBC);
__asm__(".symver logf, logf@" FIRST_GLIBC);

// Before glibc 2.34 these were in libdl and libpthread, which Python has already loaded.
__asm__(".symver dlopen, dlopen@" FIRST_GLIBC);
__asm__(".symver dlsym, dlsym@" FIRST_GLIBC);
__asm__(".symver dlclose, dlclose@" FIRST_GLIBC);
__asm__(".symver pthread_getcpuclockid, pthread_getcpuclockid@" FIRST_GLIBC);
__asm__(".symver pthread_getaffinity_np, pthread_getaffinity_np@" AFFINITY_GLIBC);
__asm__(".symver pthread_setaffinity_np, pthread_setaffinity_np@" AFFINITY_GLIBC);

#define CONDITION_WAIT "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE"
__asm__(".symver " CONDITION_WAIT ", " CONDITION_WAIT "@GLIBCXX_3.4.11");

// A vector that is too long throws std::bad_alloc itself, as it used to, instead of a subclass.
__asm__(".symver _ZSt28__throw_bad_array_new_lengthv, _ZSt17__throw_bad_allocv@GLIBCXX_3.4");

// This function came with glibc 2.30. Without it, libstdc++ times a wait by the system clock.
#include <bits/c++config.h>
#undef _GLIBCXX_USE_PTHREAD_COND_CLOCKWAIT
