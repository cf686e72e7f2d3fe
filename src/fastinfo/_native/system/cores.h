// Which cores this process may use, and which of them a worker runs on.
//
// Only Linux needs a say in the second. When no core is idle, because another library's workers
// are still spinning, it tends to wake a thread on the core of its waker, where it is no help.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <thread>

#if defined(__linux__)
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <time.h>

#include <cstring>
#include <string>
#include <vector>

namespace cores {

inline int current() { return sched_getcpu(); }

inline int64_t nanoseconds_on(clockid_t clock) {
    timespec time;
    return clock_gettime(clock, &time) ? -1 : time.tv_sec * int64_t(1'000'000'000) + time.tv_nsec;
}

// Nanoseconds for which the process has run, on threads other than the calling one.
inline int64_t time_run_by_others() {
    return nanoseconds_on(CLOCK_PROCESS_CPUTIME_ID) - nanoseconds_on(CLOCK_THREAD_CPUTIME_ID);
}

// Add the cores of the places of this library, if it is an OpenMP runtime.
inline void add_openmp_places(const char* path, cpu_set_t& set) {
    void* library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return;
    auto places = reinterpret_cast<int (*)()>(dlsym(library, "omp_get_num_places"));
    auto size = reinterpret_cast<int (*)(int)>(dlsym(library, "omp_get_place_num_procs"));
    auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(library, "omp_get_place_proc_ids"));
    for (int place = 0; places && size && list && place < places(); place++) {
        std::vector<int> members(size(place));
        list(place, members.data());
        for (int core : members) CPU_SET(core, &set);
    }
    dlclose(library);
}

// The calling thread's cores; none if the system will not say. An OpenMP runtime that is told to
// bind its threads pins that thread to one place, but its places cover what the process was given.
inline cpu_set_t usable() {
    cpu_set_t set;
    CPU_ZERO(&set);
    sched_getaffinity(0, sizeof set, &set);
    bool bound = false;
    for (auto name : {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"})
        bound |= std::getenv(name) != nullptr;
    if (!bound) return set;
    std::vector<std::string> paths;  // opened afterwards, as the loader is locked meanwhile
    auto note = [](dl_phdr_info* library, size_t, void* found) {
        if (library->dlpi_name && std::strstr(library->dlpi_name, "omp"))
            static_cast<decltype(paths)*>(found)->push_back(library->dlpi_name);
        return 0;
    };
    dl_iterate_phdr(note, &paths);
    for (const std::string& path : paths) add_openmp_places(path.c_str(), set);
    return set;
}

inline int count() {
    cpu_set_t set = usable();
    return CPU_COUNT(&set) ? CPU_COUNT(&set) : int(std::thread::hardware_concurrency());
}

// Where one thread, which never ends, may run.
class Placement {
  public:
    void adopt(pthread_t worker) {
        thread = worker;
        home = usable();
        allow(home);
    }

    // Keep off this core and no other. With -1, keep off none.
    void avoid(int core) {
        if (core == avoided) return;
        refresh_home();
        cpu_set_t others = home;
        if (core >= 0) CPU_CLR(core, &others);
        allow(others);  // this fails, and changes nothing, if there are none
        avoided = core;
    }

    void move_to(int core) {
        refresh_home();
        if (core < 0 || !CPU_ISSET(core, &home)) return;
        cpu_set_t only;
        CPU_ZERO(&only);
        CPU_SET(core, &only);
        allow(only);
        avoided = CPU_SETSIZE;  // no core, so that the next `avoid` undoes this
    }

    // Nanoseconds for which it has run, or -1 where the system does not say.
    int64_t time_run() const {
        clockid_t clock;
        return pthread_getcpuclockid(thread, &clock) ? -1 : nanoseconds_on(clock);
    }

  private:
    void allow(const cpu_set_t& set) {
        if (pthread_setaffinity_np(thread, sizeof set, &set) == 0) allowed = set;
    }

    // Follow whoever else has set the thread's cores, as `taskset -a` does.
    void refresh_home() {
        cpu_set_t set;
        if (pthread_getaffinity_np(thread, sizeof set, &set) == 0 && !CPU_EQUAL(&set, &allowed))
            home = allowed = set;
    }

    pthread_t thread{};
    cpu_set_t home{}, allowed{};
    int avoided = -1;
};

}  // namespace cores

#else
#if defined(_WIN32)
#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <bitset>
#endif

namespace cores {

inline int current() { return -1; }
inline int64_t time_run_by_others() { return 0; }

inline int count() {
#if defined(_WIN32)
    DWORD_PTR own, all;  // these cover only one group of up to 64 cores
    if (GetProcessAffinityMask(GetCurrentProcess(), &own, &all) && own != all)
        return int(std::bitset<64>(own).count());
#endif
    return int(std::thread::hardware_concurrency());
}

struct Placement {
    void adopt(std::thread::native_handle_type) {}
    void avoid(int) {}
    void move_to(int) {}
    int64_t time_run() const { return -1; }
};

}  // namespace cores
#endif
